set(sources
  allocation_test.cpp
  result_test.cpp)
adverb_add_test_program(runtime SOURCES ${sources})
# The VM runs them too, for its kernel's io_uring.
adverb_add_test_cases(runtime SOURCES ${sources} LABELS rdma)
