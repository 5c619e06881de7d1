option(ADVERB_BUILD_FUZZER "Build adverb-fuzz, which needs clang" OFF)

add_library(adverb_fuzz_targets STATIC
  channel_targets.cpp foreign_targets.cpp fuzzer.cpp link_targets.cpp target.cpp
  transfer_targets.cpp value_targets.cpp)
target_include_directories(adverb_fuzz_targets PUBLIC .. PRIVATE ../../net/src ../../verbs/src)
target_link_libraries(adverb_fuzz_targets PUBLIC adverb_kv adverb_nvme)
adverb_compile_quickly(adverb_fuzz_targets)
adverb_set_compile_options(adverb_fuzz_targets)

adverb_add_test_program(fuzz SOURCES examples_test.cpp LIBRARIES adverb_fuzz_targets)
adverb_add_test_cases(fuzz SOURCES examples_test.cpp)

if(ADVERB_BUILD_FUZZER)
  # libFuzzer brings `main`, and a program needs one source.
  file(CONFIGURE OUTPUT empty.cpp CONTENT "")
  adverb_add_program(adverb-fuzz ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
  target_link_libraries(adverb-fuzz PRIVATE adverb_fuzz_targets)
  target_link_options(adverb-fuzz PRIVATE -fsanitize=fuzzer)
endif()
