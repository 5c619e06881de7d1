# Most of a test's compile time goes to optimizing, and to templates that every source instantiates.
function(adverb_compile_quickly target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
endfunction()

# What the tests of verbs/ and net/ share.
add_library(adverb_test_connections STATIC
  support/channel_pair.cpp
  support/connection.cpp
  support/device_tap.cpp
  support/device_under_test.cpp
  support/outcomes.cpp
  support/pattern.cpp
  support/process.cpp
  support/write_order.cpp)
target_compile_definitions(adverb_test_connections PUBLIC
  ADVERB_BIN_DIR="${PROJECT_BINARY_DIR}/bin")
target_link_libraries(adverb_test_connections PUBLIC adverb_test_support adverb::adverb)
# A header of its own, since newer g++ rejects one that was compiled at another -O level.
target_precompile_headers(adverb_test_connections PRIVATE support/test.hpp <adverb/adverb.hpp>)
adverb_compile_quickly(adverb_test_connections)
adverb_set_compile_options(adverb_test_connections)

# adverb_add_connection_test_program(NAME FILE...) makes bin/adverb-test-NAME.
function(adverb_add_connection_test_program name)
  adverb_add_test_program(${name} SOURCES ${ARGN} LIBRARIES adverb_test_connections
    HEADER_FROM adverb_test_connections)
  adverb_compile_quickly(adverb-test-${name})
endfunction()

# adverb_add_conformance_tests(PROGRAM FILE...) runs the sources' cases on every transport.
function(adverb_add_conformance_tests program)
  adverb_add_test_cases(${program} SOURCES ${ARGN})
  adverb_add_test_cases(${program} SOURCES ${ARGN} VARIANT shm ENVIRONMENT ADVERB_TEST_ADDRESS=shm://)
  adverb_add_device_test(${program} conformance DEVICES rxe siw SOURCES ${ARGN})
endfunction()

# adverb_add_device_test(PROGRAM TOPIC DEVICES DEVICE... SOURCES FILE... [ENVIRONMENT ...]) makes the
# test PROGRAM.TOPIC.DEVICE, which runs the sources' cases in the VM and is skipped elsewhere.
function(adverb_add_device_test program topic)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "DEVICES;SOURCES;ENVIRONMENT")
  set(builtin ADVERB_TEST_ADDRESS=tcp://10.78.0.1)
  # From the second RoCE device, so that packets cross the cable.
  set(rxe ADVERB_TEST_ADDRESS=rdma://10.77.0.1 ADVERB_TEST_SOURCE=10.77.0.2)
  # The same path, set up over the TCP greeting.
  set(direct ADVERB_TEST_ADDRESS=10.77.0.1 ADVERB_TEST_SOURCE=10.77.0.2 ADVERB_TRANSPORTS=rdma)
  set(siw ADVERB_TEST_ADDRESS=rdma://10.78.0.1)
  list(TRANSFORM arg_SOURCES PREPEND */)
  list(JOIN arg_SOURCES , files)
  foreach(device IN LISTS arg_DEVICES)
    set(name ${program}.${topic}.${device})
    adverb_add_test(${name} COMMAND adverb-test-${program} --source-file=${files}
      LABELS rdma ENVIRONMENT ${${device}} ${arg_ENVIRONMENT})
    # Some slow or cut the links that all of them use.
    set_tests_properties(${name} PROPERTIES RUN_SERIAL ON)
  endforeach()
endfunction()
