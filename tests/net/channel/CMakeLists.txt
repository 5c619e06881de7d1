set(conformance
  bad_peer_test.cpp
  budget_test.cpp
  cancellation_test.cpp
  closing_test.cpp
  departure_test.cpp
  diagnostics_test.cpp
  flow_test.cpp
  fork_test.cpp
  memory_test.cpp
  messages_test.cpp
  progress_test.cpp
  region_test.cpp
  scale_test.cpp
  secret_test.cpp
  server_test.cpp
  transfer_test.cpp)
adverb_add_connection_test_program(channel
  ${conformance} choice_test.cpp fabric_faults_test.cpp free_port_test.cpp last_device_test.cpp
  locked_memory_test.cpp secret_wire_test.cpp shm_test.cpp)
target_link_libraries(adverb-test-channel PRIVATE PkgConfig::adverb_libsodium)
target_include_directories(adverb-test-channel PRIVATE ${PROJECT_SOURCE_DIR}/net/src)

adverb_add_conformance_tests(channel ${conformance})
adverb_add_test_cases(channel VARIANT defaults ENVIRONMENT ADVERB_TEST_DEFAULTS=1
  SOURCES cancellation_test.cpp closing_test.cpp diagnostics_test.cpp flow_test.cpp region_test.cpp
  server_test.cpp)
# As with a peer that has none of the features, and as on shared memory without the lane.
set(portable cancellation_test.cpp closing_test.cpp flow_test.cpp messages_test.cpp region_test.cpp
  transfer_test.cpp)
adverb_add_test_cases(channel VARIANT featureless SOURCES ${portable}
  ENVIRONMENT ADVERB_CHANNEL_DISABLE=elastic,interleaving,lane,progress)
adverb_add_test_cases(channel VARIANT rings SOURCES closing_test.cpp messages_test.cpp
  ENVIRONMENT ADVERB_TEST_ADDRESS=shm:// ADVERB_CHANNEL_DISABLE=lane)
adverb_add_test_cases(channel SOURCES secret_wire_test.cpp)
adverb_add_test_cases(channel SOURCES shm_test.cpp choice_test.cpp LABELS rdma)
adverb_add_device_test(channel fabric_faults DEVICES rxe SOURCES fabric_faults_test.cpp)
adverb_add_device_test(channel last_device DEVICES rxe SOURCES last_device_test.cpp)
adverb_add_device_test(channel free_port DEVICES siw SOURCES free_port_test.cpp)
adverb_add_device_test(channel locked_memory DEVICES rxe siw SOURCES locked_memory_test.cpp)
# Under a sanitizer the VM runs these alone, in place of all the conformance cases.
if(NOT CMAKE_BUILD_TYPE STREQUAL Release)
  adverb_add_device_test(channel teardown DEVICES rxe siw
    SOURCES closing_test.cpp departure_test.cpp fork_test.cpp region_test.cpp)
endif()
