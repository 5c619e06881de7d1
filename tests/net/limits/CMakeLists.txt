set(conformance descriptors_test.cpp restart_test.cpp stack_test.cpp)
set(others busy_host_test.cpp process_limits_test.cpp silent_peers_test.cpp)
adverb_add_connection_test_program(limits ${conformance} ${others} rdma_limits_test.cpp)

adverb_add_program(adverb-test-echo-server echo_server.cpp)
target_link_libraries(adverb-test-echo-server PRIVATE adverb::adverb)
add_dependencies(adverb-test-limits adverb-test-echo-server)

adverb_add_test_cases(limits SOURCES ${others})
adverb_add_conformance_tests(limits ${conformance})
adverb_add_device_test(limits rdma_limits DEVICES rxe siw SOURCES rdma_limits_test.cpp)
# The descriptors that all of a user's processes have in flight count against each one's limit.
set_tests_properties(limits.descriptors limits.descriptors.shm limits.silent_peers
  PROPERTIES RUN_SERIAL ON)
