set(topics
  bandwidth_test.cpp channel_test.cpp kv_test.cpp node_test.cpp patience_test.cpp
  queue_pair_test.cpp rails_test.cpp reconnect_test.cpp recovery_test.cpp rendezvous_test.cpp
  rpc_test.cpp service_test.cpp simulation_test.cpp slow_link_test.cpp stream_test.cpp
  transfer_test.cpp)
adverb_add_connection_test_program(sim ${topics} message_log.cpp party.cpp slow_link.cpp trial.cpp)
target_link_libraries(adverb-test-sim PRIVATE adverb_kv)
adverb_add_test_cases(sim SOURCES ${topics} LABELS sim)
