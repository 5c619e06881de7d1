set(conformance handshake_test.cpp listener_test.cpp shutdown_test.cpp)
set(others address_test.cpp bad_peer_test.cpp vm_network_test.cpp wire_format_test.cpp)
adverb_add_connection_test_program(net ${conformance} ${others} foreign_peer_test.cpp rping_test.cpp)

adverb_add_program(adverb-test-leaving-client leaving_client.cpp)
target_link_libraries(adverb-test-leaving-client PRIVATE adverb::adverb)
add_dependencies(adverb-test-net adverb-test-leaving-client)

adverb_add_test_cases(net SOURCES ${others})
set_tests_properties(net.vm_network PROPERTIES LABELS rdma RUN_SERIAL ON)
adverb_add_conformance_tests(net ${conformance})
adverb_add_device_test(net foreign_peer DEVICES rxe SOURCES foreign_peer_test.cpp)
adverb_add_device_test(net rping DEVICES rxe siw SOURCES rping_test.cpp)

add_subdirectory(channel)
add_subdirectory(heap)
add_subdirectory(limits)
add_subdirectory(rpc)
