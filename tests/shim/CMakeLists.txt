add_library(adverb-nic-shim SHARED
  async_events.cpp
  call_log.cpp
  cm_events.cpp
  devices.cpp
  fake_sysfs.cpp
  gids.cpp
  interposition.cpp
  keys.cpp
  memory.cpp
  posting.cpp
  queues.cpp
  scatter.cpp
  settings.cpp
  thread_domains.cpp
  zero_guid.cpp)
target_include_directories(adverb-nic-shim PUBLIC ..)
# Public, so that a program names rdma-core after the shim, whose definitions then win.
target_link_libraries(adverb-nic-shim
  PUBLIC PkgConfig::adverb_libibverbs PkgConfig::adverb_librdmacm
  PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(adverb-nic-shim PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin UNITY_BUILD_BATCH_SIZE 0)
adverb_set_compile_options(adverb-nic-shim)

# adverb_add_shim_test(NAME FILE...) makes bin/adverb-test-NAME, which includes "shim/nic_shim.hpp",
# and for each source TOPIC_test.cpp the test NAME.TOPIC.rxe, which runs its cases in the VM. They
# must be conformance cases, which are skipped elsewhere.
function(adverb_add_shim_test name)
  adverb_add_connection_test_program(${name} ${ARGN})
  target_link_libraries(adverb-test-${name} PRIVATE adverb-nic-shim)
  list(FILTER ARGN INCLUDE REGEX "_test\\.cpp$")
  foreach(source IN LISTS ARGN)
    string(REGEX REPLACE "^.*/|_test\\.cpp$" "" topic ${source})
    adverb_add_device_test(${name} ${topic} DEVICES rxe SOURCES ${source})
  endforeach()
endfunction()

set(sources raw_verbs.cpp devices_test.cpp events_test.cpp memory_test.cpp queues_test.cpp)
# A sanitizer's runtime would have to be preloaded first.
if(CMAKE_BUILD_TYPE STREQUAL Release)
  list(APPEND sources preload_test.cpp)
endif()
adverb_add_shim_test(shim ${sources})
