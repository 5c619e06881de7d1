set(conformance echo_test.cpp embed_test.cpp
  failing_process_test.cpp operations_test.cpp perf_test.cpp rendezvous_test.cpp secret_test.cpp
  transfer_test.cpp)
set(others arguments_test.cpp demo_test.cpp info_test.cpp transport_test.cpp)
adverb_add_connection_test_program(samples ${conformance} ${others})
target_include_directories(adverb-test-samples PRIVATE ${PROJECT_SOURCE_DIR}/samples)
target_compile_definitions(adverb-test-samples PRIVATE
  ADVERB_DEMO="${PROJECT_SOURCE_DIR}/samples/demo.sh")
add_dependencies(adverb-test-samples adverb-embed-asio adverb-embed-epoll adverb-embed-libuv
  adverb-echo adverb-info adverb-kv adverb-nvme adverb-operations adverb-perf adverb-rendezvous
  adverb-transfer)

adverb_add_test_cases(samples SOURCES ${others})
set_tests_properties(samples.demo samples.info samples.transport PROPERTIES LABELS rdma)
adverb_add_conformance_tests(samples ${conformance})

add_subdirectory(kv)
add_subdirectory(nvme)
