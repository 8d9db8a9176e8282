add_library(quantd_cuda without_cuda.cc)
target_link_libraries(quantd_cuda PUBLIC quantd_format)
