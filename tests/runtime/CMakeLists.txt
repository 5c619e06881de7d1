set(sources
  allocation_test.cpp
  backend_test.cpp
  blocking_test.cpp
  duration_test.cpp
  embedding_test.cpp
  file_test.cpp
  interruption_test.cpp
  mailbox_test.cpp
  memory_test.cpp
  nesting_test.cpp
  quorum_test.cpp
  reactor_group_test.cpp
  reactor_test.cpp
  readiness_test.cpp
  result_test.cpp
  scope_test.cpp
  signal_test.cpp
  socket_address_test.cpp
  socket_test.cpp
  stop_test.cpp
  synchronization_test.cpp
  task_test.cpp
  timer_test.cpp
  try_test.cpp
  waiting_test.cpp
  when_test.cpp)
adverb_add_test_program(runtime SOURCES ${sources})
# The VM runs them too, for its kernel's io_uring.
adverb_add_test_cases(runtime SOURCES ${sources} LABELS rdma)
adverb_add_test(runtime.all.linux5_15 COMMAND adverb-test-runtime ENVIRONMENT ADVERB_TEST_KERNEL=5.15)
adverb_add_test(runtime.all.linux5_19 COMMAND adverb-test-runtime ENVIRONMENT ADVERB_TEST_KERNEL=5.19)
