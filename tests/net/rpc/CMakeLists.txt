set(conformance allocation_test.cpp call_test.cpp extreme_durations_test.cpp grant_test.cpp
  outcome_test.cpp reconnect_test.cpp rendezvous_test.cpp stream_ending_test.cpp stream_test.cpp
  stream_wire_test.cpp window_test.cpp wire_test.cpp)
set(large budget_test.cpp huge_buffer_test.cpp large_call_test.cpp stream_window_test.cpp)
adverb_add_connection_test_program(rpc ${conformance} ${large} protobuf_test.cpp)
target_compile_definitions(adverb-test-rpc PRIVATE ADVERB_PROTO_DIR="${CMAKE_CURRENT_SOURCE_DIR}")

adverb_add_conformance_tests(rpc ${conformance})
adverb_add_test_cases(rpc VARIANT featureless SOURCES call_test.cpp grant_test.cpp stream_test.cpp
  ENVIRONMENT ADVERB_CHANNEL_DISABLE=elastic,interleaving,lane,progress)
adverb_add_test_cases(rpc SOURCES protobuf_test.cpp)
# Not in the VM, whose emulated CPU would take minutes over them.
adverb_add_test_cases(rpc SOURCES ${large})
adverb_add_test_cases(rpc SOURCES ${large} VARIANT shm ENVIRONMENT ADVERB_TEST_ADDRESS=shm://)
