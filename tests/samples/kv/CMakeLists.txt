set(conformance client_test.cpp history_test.cpp program_test.cpp)
adverb_add_connection_test_program(kv ${conformance} resp_test.cpp shard_test.cpp)
target_link_libraries(adverb-test-kv PRIVATE adverb_kv)
add_dependencies(adverb-test-kv adverb-kv)

adverb_add_conformance_tests(kv ${conformance})
adverb_add_test_cases(kv SOURCES resp_test.cpp shard_test.cpp)
