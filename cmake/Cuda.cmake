# Decides whether the CUDA backend is built, and sets QUANTD_HAS_CUDA.
set(QUANTD_HAS_CUDA OFF)

# Sets `result` to why `nvcc` cannot build the kernels, or to nothing if it can. enable_language would stop the
# whole configuration instead.
function(quantd_find_nvcc_problem nvcc host_compiler result)
  set(${result} "" PARENT_SCOPE)
  if(QUANTD_WORKING_NVCC STREQUAL "${nvcc};${host_compiler}")
    return()
  endif()

  execute_process(COMMAND ${nvcc} --version OUTPUT_VARIABLE banner ERROR_QUIET)
  if(banner MATCHES "release ([0-9.]+)" AND CMAKE_MATCH_1 VERSION_LESS 12.0)
    set(${result} "${nvcc} is release ${CMAKE_MATCH_1}, and C++20 needs 12.0 or later" PARENT_SCOPE)
    return()
  endif()

  set(probe ${PROJECT_BINARY_DIR}/CMakeFiles/nvcc_probe)
  file(WRITE ${probe}.cu "__global__ void Probe() {}\nint main() { Probe<<<1, 1>>>(); }\n")
  execute_process(COMMAND ${nvcc} -std=c++20 -arch=sm_80 -ccbin ${host_compiler} -c ${probe}.cu -o ${probe}.o
    RESULT_VARIABLE failure OUTPUT_VARIABLE log ERROR_VARIABLE log)
  if(failure)
    string(REGEX MATCH "[^\n]*(error|ERROR|fatal)[^\n]*" first_error "${log}\nerror: ${failure}")
    set(${result} "${nvcc} cannot compile with ${host_compiler} (${first_error})" PARENT_SCOPE)
    return()
  endif()
  set(QUANTD_WORKING_NVCC "${nvcc};${host_compiler}" CACHE INTERNAL "The nvcc and host compiler that passed")
endfunction()

string(TOUPPER "${QUANTD_CUDA}" cuda_choice)
if(NOT cuda_choice MATCHES "^(AUTO|ON|OFF)$")
  message(FATAL_ERROR "QUANTD_CUDA is '${QUANTD_CUDA}'; it must be AUTO, ON or OFF")
elseif(cuda_choice STREQUAL "OFF")
  message(STATUS "quantd: CPU-only build, because QUANTD_CUDA is OFF")
  return()
endif()

if(CMAKE_CUDA_COMPILER)
  set(QUANTD_NVCC ${CMAKE_CUDA_COMPILER})
else()
  find_program(QUANTD_NVCC nvcc PATHS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES bin NO_CMAKE_SYSTEM_PATH)
endif()
if(NOT CMAKE_CUDA_HOST_COMPILER)
  set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
endif()

if(QUANTD_NVCC)
  quantd_find_nvcc_problem(${QUANTD_NVCC} ${CMAKE_CUDA_HOST_COMPILER} nvcc_problem)
else()
  set(nvcc_problem "nvcc is not on the PATH, under CUDA_HOME or under /usr/local/cuda")
endif()
if(nvcc_problem AND cuda_choice STREQUAL "ON")
  message(FATAL_ERROR "QUANTD_CUDA is ON, but ${nvcc_problem}")
elseif(nvcc_problem)
  message(STATUS "quantd: CPU-only build, because ${nvcc_problem}")
  return()
endif()

# Each gives machine code and PTX. Sanitizers see only host code, so one is enough under them.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  if(QUANTD_SANITIZE)
    set(CMAKE_CUDA_ARCHITECTURES 80)
  else()
    set(CMAKE_CUDA_ARCHITECTURES 80 89 90)
  endif()
endif()

set(CMAKE_CUDA_COMPILER ${QUANTD_NVCC})
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)

# CMake learned nvcc's flag for C++20 only in 3.25.2.
if(NOT CMAKE_CUDA20_STANDARD_COMPILE_OPTION)
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
endif()
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_STANDARD_REQUIRED ON)
set(CMAKE_CUDA_EXTENSIONS OFF)

# A fused multiply-add would change the bytes, and a spill would add to a kernel's memory traffic.
add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;-lineinfo;-Xptxas=--warn-on-spills>")
if(QUANTD_WERROR)
  add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings>)
endif()

set(QUANTD_HAS_CUDA ON)
list(JOIN CMAKE_CUDA_ARCHITECTURES ", " cuda_architectures)
message(STATUS "quantd: CUDA backend with nvcc ${CMAKE_CUDA_COMPILER_VERSION}, for architectures ${cuda_architectures}")
