set(conformance client_test.cpp history_test.cpp program_test.cpp)
set(others resp_limits_test.cpp resp_login_test.cpp resp_test.cpp shard_test.cpp
  valkey_wire_test.cpp)
adverb_add_connection_test_program(kv ${conformance} ${others}
  stock_valkey_test.cpp valkey_program_test.cpp valkey_test.cpp)
target_link_libraries(adverb-test-kv PRIVATE adverb_kv)
add_dependencies(adverb-test-kv adverb-kv)

adverb_add_conformance_tests(kv ${conformance})
adverb_add_test_cases(kv SOURCES ${others})
adverb_add_test_cases(kv SOURCES resp_limits_test.cpp VARIANT epoll ENVIRONMENT ADVERB_BACKEND=epoll)

# Soft-iWARP has no immediate data.
adverb_add_test_cases(kv SOURCES valkey_test.cpp)
adverb_add_device_test(kv valkey DEVICES rxe SOURCES valkey_program_test.cpp valkey_test.cpp)
adverb_add_device_test(kv stock_valkey DEVICES rxe SOURCES stock_valkey_test.cpp)
set_tests_properties(kv.stock_valkey.rxe PROPERTIES LABELS valkey)
