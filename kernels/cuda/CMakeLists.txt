if(NOT QUANTD_HAS_CUDA)
  add_library(quantd_cuda without_cuda.cc)
  target_link_libraries(quantd_cuda PUBLIC quantd_format)
  return()
endif()

# Apart from the host code, so that nvcc sees neither Abseil nor its flags.
add_library(quantd_cuda_device OBJECT
  device/cast_kernel.cu
  device/long_row_kernel.cu
  device/panel_kernel.cu)

add_library(quantd_cuda
  cuda_backend.cc
  devices.cc
  launch.cc
  piece.cc
  runtime.cc
  staging_stream.cc
  $<TARGET_OBJECTS:quantd_cuda_device>)
target_link_libraries(quantd_cuda PUBLIC quantd_format PRIVATE CUDA::cudart)
