# The conformance cases on Soft-RoCE, with the shim preloaded as a NIC. A sanitizer's runtime would
# have to come first, so only the release build has them.
if(NOT CMAKE_BUILD_TYPE STREQUAL Release)
  return()
endif()

# adverb_add_preloaded_test(PROGRAM SOURCES FILE...) makes the test PROGRAM.shim.rxe.
function(adverb_add_preloaded_test program)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES")
  list(TRANSFORM arg_SOURCES PREPEND */)
  list(JOIN arg_SOURCES , files)
  adverb_add_test(${program}.shim.rxe LABELS rdma
    COMMAND adverb-test-${program} --source-file=${files}
    ENVIRONMENT ADVERB_TEST_ADDRESS=rdma://10.77.0.1 ADVERB_TEST_SOURCE=10.77.0.2
                ADVERB_SHIM=nic LD_PRELOAD=$<TARGET_FILE:adverb-nic-shim>)
  # The loader only warns of a library that it can't load.
  set_tests_properties(${program}.shim.rxe PROPERTIES
    RUN_SERIAL ON FAIL_REGULAR_EXPRESSION "cannot be preloaded")
endfunction()

get_directory_property(sources DIRECTORY verbs DEFINITION conformance)
adverb_add_preloaded_test(verbs SOURCES ${sources})
get_directory_property(sources DIRECTORY net/channel DEFINITION conformance)
adverb_add_preloaded_test(channel SOURCES ${sources})
adverb_add_preloaded_test(rpc SOURCES grant_test.cpp rendezvous_test.cpp)
adverb_add_preloaded_test(transfer SOURCES lease_test.cpp plan_test.cpp segment_test.cpp)
