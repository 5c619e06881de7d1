add_library(adverb_test_support STATIC
  child_process.cpp
  environment.cpp
  main.cpp
  older_kernel.cpp
  resources.cpp)
target_include_directories(adverb_test_support PUBLIC ..)
target_link_libraries(adverb_test_support PUBLIC adverb::runtime doctest::doctest Threads::Threads
  # The test's own `io_uring_queue_init_params` must be linked in, whatever the order of libraries.
  INTERFACE -Wl,--undefined=io_uring_queue_init_params)
# One function call for each assertion, in place of a try block: tests compile much faster.
target_compile_definitions(adverb_test_support PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
adverb_set_compile_options(adverb_test_support)

target_precompile_headers(adverb_test_support PRIVATE test.hpp)
# doctest's implementation must be asked for before its header is first seen.
set_source_files_properties(main.cpp PROPERTIES
  SKIP_PRECOMPILE_HEADERS ON SKIP_UNITY_BUILD_INCLUSION ON)
