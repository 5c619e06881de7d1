adverb_add_shim_test(memory
  device_memory_test.cpp key_reuse_test.cpp registration_test.cpp slow_verbs_test.cpp)
