set(conformance
  allocation_test.cpp
  buffer_pool_test.cpp
  buffer_reuse_test.cpp
  bulk_test.cpp
  cancellation_test.cpp
  failure_test.cpp
  flow_test.cpp
  memory_kinds_test.cpp
  memory_test.cpp
  operations_test.cpp
  posting_test.cpp
  prepared_request_test.cpp
  shared_receive_test.cpp
  storage_test.cpp
  teardown_test.cpp
  waiting_test.cpp)
adverb_add_connection_test_program(verbs
  ${conformance} builtin_rules_test.cpp cut_link_test.cpp device_event_test.cpp footprint_test.cpp
  framing_test.cpp host_verbs_test.cpp shared_receive_leaving_test.cpp sigpipe_test.cpp
  slow_link_test.cpp unprivileged_test.cpp)
target_include_directories(adverb-test-verbs PRIVATE
  ${PROJECT_SOURCE_DIR}/net/src ${PROJECT_SOURCE_DIR}/verbs/src)

adverb_add_conformance_tests(verbs ${conformance})
adverb_add_test_cases(verbs SOURCES ${conformance} VARIANT defaults ENVIRONMENT ADVERB_TEST_DEFAULTS=1)
adverb_add_test_cases(verbs SOURCES
  builtin_rules_test.cpp footprint_test.cpp framing_test.cpp shared_receive_leaving_test.cpp
  slow_link_test.cpp)
adverb_add_device_test(verbs device_event DEVICES rxe siw SOURCES device_event_test.cpp)
adverb_add_device_test(verbs host_verbs DEVICES rxe SOURCES host_verbs_test.cpp)
adverb_add_device_test(verbs sigpipe DEVICES siw SOURCES sigpipe_test.cpp)
adverb_add_device_test(verbs unprivileged DEVICES rxe siw SOURCES unprivileged_test.cpp)
adverb_add_device_test(verbs on_epoll DEVICES rxe siw
  SOURCES operations_test.cpp teardown_test.cpp waiting_test.cpp ENVIRONMENT ADVERB_BACKEND=epoll)
adverb_add_device_test(verbs cut_link DEVICES builtin rxe siw SOURCES cut_link_test.cpp)
adverb_add_device_test(verbs buffer_reuse_delayed DEVICES builtin rxe siw
  SOURCES buffer_reuse_test.cpp ENVIRONMENT ADVERB_TEST_DELAY=10)
