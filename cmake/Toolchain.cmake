# Compiler settings that every target shares.

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Most of a file's cost is the headers that its neighbours share.
set(CMAKE_UNITY_BUILD ${QUANTD_UNITY})
set(CMAKE_UNITY_BUILD_BATCH_SIZE 12)

include_directories(${PROJECT_SOURCE_DIR})

# A fused multiply-add rounds once where the formats round twice, and would change the bytes.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off;-Wall;-Wextra;-Wno-missing-field-initializers>")
if(QUANTD_WERROR)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Werror>)
endif()

if(QUANTD_SANITIZE)
  add_compile_options(
    "$<$<COMPILE_LANGUAGE:CXX>:-fsanitize=${QUANTD_SANITIZE};-fno-sanitize-recover=all;-fno-omit-frame-pointer>")
  add_link_options(-fsanitize=${QUANTD_SANITIZE})
endif()

# UBSan's checks of every pointer take a third of the compiler's time, so some code does without them.
set(QUANTD_UNCHECKED_POINTERS "")
if(QUANTD_SANITIZE MATCHES undefined)
  set(QUANTD_UNCHECKED_POINTERS -fno-sanitize=null,alignment,pointer-overflow,object-size,vptr)
endif()

# Sanitized builds are not optimized, which compiles fastest. That leaves these targets' loops too slow.
function(quantd_optimize_under_sanitizers)
  if(QUANTD_SANITIZE MATCHES address AND CMAKE_CXX_FLAGS_RELEASE MATCHES -O0)
    foreach(target IN LISTS ARGN)
      target_compile_options(${target} PRIVATE -O1)
    endforeach()
  endif()
endfunction()

find_package(Threads REQUIRED)
find_package(absl CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
if(NOT QUANTD_KERNELS_ONLY)
  find_package(PkgConfig REQUIRED)
  find_package(CLI11 CONFIG REQUIRED)
  find_package(Protobuf REQUIRED)
  find_package(gRPC CONFIG REQUIRED)
  pkg_check_modules(libdeflate REQUIRED IMPORTED_TARGET libdeflate)
endif()
