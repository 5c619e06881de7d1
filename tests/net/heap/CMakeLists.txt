# A program of its own, since it replaces `operator new`.
set(conformance client_test.cpp server_test.cpp)
adverb_add_connection_test_program(heap ${conformance} cap_test.cpp failing_heap.cpp runtime_test.cpp
  transfer_test.cpp)

adverb_add_conformance_tests(heap ${conformance})
adverb_add_test_cases(heap SOURCES cap_test.cpp runtime_test.cpp transfer_test.cpp)
adverb_add_test_cases(heap SOURCES cap_test.cpp VARIANT shm ENVIRONMENT ADVERB_TEST_ADDRESS=shm://)
