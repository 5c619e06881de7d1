set(conformance lease_test.cpp note_test.cpp plan_test.cpp segment_test.cpp teardown_test.cpp)
set(others large_test.cpp mapped_test.cpp routes_test.cpp wire_test.cpp)
adverb_add_connection_test_program(transfer ${conformance} ${others} failover_test.cpp)
target_include_directories(adverb-test-transfer PRIVATE ${PROJECT_SOURCE_DIR}/net/src)

adverb_add_conformance_tests(transfer ${conformance})
adverb_add_test_cases(transfer SOURCES ${others} failover_test.cpp)
set_tests_properties(transfer.failover PROPERTIES LABELS rdma RUN_SERIAL ON)
