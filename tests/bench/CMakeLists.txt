adverb_add_program(adverb-bench-await-cost await_cost.cpp)
target_link_libraries(adverb-bench-await-cost PRIVATE adverb::adverb)
adverb_add_program(adverb-bench-message-cost loopback_device.cpp message_cost.cpp)
target_link_libraries(adverb-bench-message-cost PRIVATE adverb::adverb)
adverb_add_program(adverb-bench-page-cost page_cost.cpp)
target_link_libraries(adverb-bench-page-cost PRIVATE adverb::adverb)
adverb_add_program(adverb-bench-timer-lateness timer_lateness.cpp)
target_link_libraries(adverb-bench-timer-lateness PRIVATE adverb::adverb)
add_dependencies(adverb-bench-timer-lateness adverb-nic-shim)
if(TARGET adverb_sample_common)
  adverb_add_program(adverb-bench-beside-bulk beside_bulk.cpp)
  target_link_libraries(adverb-bench-beside-bulk PRIVATE adverb_sample_common)
  adverb_add_program(adverb-bench-lending lending.cpp)
  target_link_libraries(adverb-bench-lending PRIVATE adverb_sample_common)
  adverb_add_program(adverb-bench-slow-link slow_link.cpp)
  target_link_libraries(adverb-bench-slow-link PRIVATE adverb_sample_common)
endif()

# The known counts are those of g++ 12, optimizing for x86-64, with static libraries.
if(CMAKE_BUILD_TYPE STREQUAL Release AND CMAKE_CXX_COMPILER_ID STREQUAL GNU
   AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12\\." AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64
   AND NOT BUILD_SHARED_LIBS)
  adverb_add_test(bench.budget LABELS budget
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/budget ${PROJECT_BINARY_DIR}/bin)
endif()
