add_library(quantd_client
  address.cc
  buffer_pool.cc
  client.cc
  connection.cc
  coverage.cc
  errors.cc
  in_memory.cc
  plan_calls.cc
  result_checker.cc
  slabbed_parts.cc
  tensor_spec.cc
  tensor_stream.cc
  text.cc
  unix_socket.cc)
target_link_libraries(quantd_client
  PUBLIC quantd_proto absl::status absl::statusor absl::strings absl::str_format
  PRIVATE quantd_wire PkgConfig::libdeflate Threads::Threads)
