set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})

# Compiles ROOT/NAME.proto for each NAME into the library TARGET. SERVICES also get gRPC stubs.
function(quantd_proto_library target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "TYPE;ROOT" "MESSAGES;SERVICES")
  set(protos ${arg_MESSAGES} ${arg_SERVICES})
  list(TRANSFORM protos PREPEND ${arg_ROOT}/)
  list(TRANSFORM protos APPEND .proto)
  foreach(name IN LISTS arg_MESSAGES arg_SERVICES)
    set(outputs ${generated}/${name}.pb.cc ${generated}/${name}.pb.h)
    set(grpc_options "")
    if(name IN_LIST arg_SERVICES)
      list(APPEND outputs ${generated}/${name}.grpc.pb.cc ${generated}/${name}.grpc.pb.h)
      set(grpc_options --grpc_out=${generated} --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)
    endif()
    add_custom_command(
      OUTPUT ${outputs}
      COMMAND protobuf::protoc -I${arg_ROOT} --cpp_out=${generated} ${grpc_options} ${arg_ROOT}/${name}.proto
      DEPENDS ${protos})
    list(APPEND sources ${outputs})
  endforeach()
  add_library(${target} ${arg_TYPE} ${sources})
  target_include_directories(${target} SYSTEM PUBLIC $<BUILD_INTERFACE:${generated}>)
  target_compile_options(${target} PRIVATE -w ${QUANTD_UNCHECKED_POINTERS})
  set_target_properties(${target} PROPERTIES UNITY_BUILD OFF) # Generated files have the same private names.
  target_link_libraries(${target} PUBLIC protobuf::libprotobuf gRPC::grpc++)
endfunction()

quantd_proto_library(quantd_proto TYPE STATIC ROOT ${CMAKE_CURRENT_SOURCE_DIR}
  MESSAGES quantd/v1/embeddings quantd/v1/layers quantd/v1/linear quantd/v1/lookup quantd/v1/measure quantd/v1/plan
    quantd/v1/quantize quantd/v1/scheme quantd/v1/server_info quantd/v1/tensor quantd/v1/weights
    quantd/v1/allocation quantd/v1/attention quantd/v1/calibration
  SERVICES quantd/v1/service)

quantd_proto_library(quantd_health_proto TYPE OBJECT ROOT ${PROJECT_SOURCE_DIR}/server/standard_protos
  MESSAGES grpc/health/v1/health)

add_library(quantd_wire wire.cc)
target_link_libraries(quantd_wire PUBLIC protobuf::libprotobuf gRPC::grpc++ PRIVATE absl::synchronization)
