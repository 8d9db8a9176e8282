find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

# quantd_test(NAME SOURCES ... [LIBRARIES ...] [LABELS ...]): a GoogleTest program, with a CTest entry per test.
function(quantd_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES;LABELS")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gmock GTest::gtest_main)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
    PROPERTIES TIMEOUT 600 LABELS "${arg_LABELS}")
endfunction()

add_subdirectory(support)
add_subdirectory(kernels)
if(QUANTD_KERNELS_ONLY)
  return()
endif()
if(QUANTD_BENCHMARKS)
  add_subdirectory(bench)
endif()

# Optimizing what gRPC's and GoogleTest's headers expand to takes far longer than these tests run.
add_compile_options(-O0 ${QUANTD_UNCHECKED_POINTERS})
add_subdirectory(server)
add_subdirectory(client)
add_subdirectory(deploy)
add_subdirectory(examples)
add_subdirectory(fuzz)
add_subdirectory(samples)
add_subdirectory(soak)
add_subdirectory(tree)
