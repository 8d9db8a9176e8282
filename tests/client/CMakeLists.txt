add_library(quantd_test_checkpoints checkpoints.cc)
target_link_libraries(quantd_test_checkpoints PUBLIC quantd_test_support quantd_test_processes)

quantd_test(client_test
  SOURCES files_test.cc library_test.cc quantctl_failure_test.cc quantctl_test.cc result_checker_test.cc
    round_trip_test.cc
  LIBRARIES quantd_client_files quantd_test_checkpoints quantd_reference nlohmann_json::nlohmann_json)
add_dependencies(client_test quantd quantctl)
