cmake_minimum_required(VERSION 3.22)
project(quantd VERSION 0.1.0 LANGUAGES C CXX)

option(QUANTD_TESTS "Build the tests" ON)
option(QUANTD_BENCHMARKS "Build the benchmarks" ON)
option(QUANTD_KERNELS_ONLY "Build only kernels/ and its tests, which need no gRPC" OFF)
option(QUANTD_WERROR "Treat compiler warnings as errors" OFF)
set(QUANTD_CUDA AUTO CACHE STRING "Build the CUDA backend: AUTO (if nvcc is found), ON or OFF")
set(QUANTD_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/Toolchain.cmake)
include(cmake/Cuda.cmake)

add_subdirectory(kernels)
if(NOT QUANTD_KERNELS_ONLY)
  add_subdirectory(proto)
  add_subdirectory(server)
  add_subdirectory(client)
endif()

if(QUANTD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
