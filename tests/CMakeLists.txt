find_package(doctest 2.4.9 REQUIRED)

add_subdirectory(support)

# adverb_add_test_program(NAME SOURCES FILE... [LIBRARIES TARGET...] [HEADER_FROM TARGET]) makes the
# doctest program bin/adverb-test-NAME, with the precompiled header of that target.
#
# The presets join a target's sources into translation units, so two of them must not
# define the same name, even in an unnamed namespace.
function(adverb_add_test_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "HEADER_FROM" "SOURCES;LIBRARIES")
  if(NOT arg_HEADER_FROM)
    set(arg_HEADER_FROM adverb_test_support)
  endif()
  adverb_add_program(adverb-test-${name} ${arg_SOURCES})
  target_link_libraries(adverb-test-${name} PRIVATE adverb_test_support ${arg_LIBRARIES})
  target_precompile_headers(adverb-test-${name} REUSE_FROM ${arg_HEADER_FROM})
endfunction()

# adverb_add_test(NAME COMMAND WORD... [LABELS LABEL...] [ENVIRONMENT NAME=VALUE...]) makes one
# CTest test, which exit code 77 skips. `./dev test-rdma` runs those labelled rdma in the VM.
function(adverb_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "COMMAND;LABELS;ENVIRONMENT")
  add_test(NAME ${name} COMMAND ${arg_COMMAND})
  set_tests_properties(${name} PROPERTIES
    SKIP_RETURN_CODE 77 LABELS "${arg_LABELS}" ENVIRONMENT "${arg_ENVIRONMENT}")
endfunction()

# adverb_add_test_cases(PROGRAM SOURCES FILE... [VARIANT WORD] [LABELS ...] [ENVIRONMENT ...]) makes
# the test PROGRAM.TOPIC[.VARIANT] from the cases in each source TOPIC_test.cpp.
function(adverb_add_test_cases program)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "VARIANT" "SOURCES;LABELS;ENVIRONMENT")
  foreach(source IN LISTS arg_SOURCES)
    string(REGEX REPLACE "_test\\.cpp$" "" topic ${source})
    string(JOIN . name ${program} ${topic} ${arg_VARIANT})
    adverb_add_test(${name} COMMAND adverb-test-${program} --source-file=*/${source}
      LABELS ${arg_LABELS} ENVIRONMENT ${arg_ENVIRONMENT})
  endforeach()
endfunction()

add_subdirectory(compiler)
add_subdirectory(runtime)

include(support/connections.cmake)
add_subdirectory(shim)
add_subdirectory(verbs)
add_subdirectory(net)
include(shim/conformance.cmake)
add_subdirectory(docs)
add_subdirectory(bench)
if(ADVERB_BUILD_SAMPLES)
  add_subdirectory(samples)
  add_subdirectory(nic)
  add_subdirectory(sim)
  add_subdirectory(fuzz)
  if(ADVERB_INSTALL)
    add_subdirectory(package)
    add_subdirectory(release)
  endif()
endif()
