find_package(benchmark CONFIG REQUIRED)

add_executable(quantize_bench quantize_bench.cc)
target_link_libraries(quantize_bench PRIVATE quantd_kernels quantd_test_support benchmark::benchmark)

add_executable(hqq_timer hqq_timer.cc)
target_link_libraries(hqq_timer PRIVATE quantd_kernels)

add_subdirectory(client)
if(QUANTD_HAS_CUDA)
  add_subdirectory(cuda)
endif()
