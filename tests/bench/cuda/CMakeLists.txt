find_package(benchmark CONFIG REQUIRED)

add_executable(cuda_bench cuda_bench.cc)
target_link_libraries(cuda_bench PRIVATE quantd_kernels quantd_test_support CUDA::cudart benchmark::benchmark)
