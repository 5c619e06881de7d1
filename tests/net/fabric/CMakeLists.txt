# How connections find their way through a fabric. Those on a device change the VM's network.
set(on_any_host port_pairs_test.cpp settings_test.cpp setup_wire_test.cpp)
adverb_add_connection_test_program(fabric fabric.cpp ${on_any_host}
  device_settings_test.cpp direct_test.cpp faults_test.cpp manual_test.cpp rdma_cm_test.cpp)
target_include_directories(adverb-test-fabric PRIVATE ${PROJECT_SOURCE_DIR}/net/src)
adverb_add_test_cases(fabric SOURCES ${on_any_host})
foreach(topic device_settings direct faults manual rdma_cm)
  adverb_add_device_test(fabric ${topic} DEVICES rxe SOURCES ${topic}_test.cpp)
endforeach()

adverb_add_shim_test(fabric-shim fabric.cpp
  nic_devices_test.cpp nic_events_test.cpp nic_queues_test.cpp nic_slow_verbs_test.cpp)
