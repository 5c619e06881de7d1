set(conformance allocation_test.cpp call_test.cpp grant_test.cpp rendezvous_test.cpp wire_test.cpp)
adverb_add_connection_test_program(rpc ${conformance} huge_buffer_test.cpp protobuf_test.cpp)
target_compile_definitions(adverb-test-rpc PRIVATE ADVERB_PROTO_DIR="${CMAKE_CURRENT_SOURCE_DIR}")

adverb_add_conformance_tests(rpc ${conformance})
adverb_add_test_cases(rpc SOURCES protobuf_test.cpp)
# Not in the VM, whose emulated CPU would take minutes over it.
adverb_add_test_cases(rpc SOURCES huge_buffer_test.cpp)
adverb_add_test_cases(rpc SOURCES huge_buffer_test.cpp VARIANT shm ENVIRONMENT ADVERB_TEST_ADDRESS=shm://)
