# Today's code against the first release, which is built once from the repository's history.
set(commit 1ffda1b7880d7a3758ffd9533e4c1336c42cfa32)
set(released ${PROJECT_BINARY_DIR}/released)

adverb_add_connection_test_program(release peers_test.cpp)
target_compile_definitions(adverb-test-release PRIVATE ADVERB_RELEASED_BIN_DIR="${released}/bin")
add_dependencies(adverb-test-release adverb-echo adverb-kv adverb-operations adverb-perf
  adverb-rendezvous)
if(NOT CMAKE_BUILD_TYPE STREQUAL Release)
  set_target_properties(adverb-test-release PROPERTIES EXCLUDE_FROM_ALL ON)
  return()
endif()

adverb_add_conformance_tests(release peers_test.cpp)
adverb_add_test(release.sources LABELS package ENVIRONMENT CXX=${CMAKE_CXX_COMPILER}
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/compile-sources ${released}/source ${PROJECT_BINARY_DIR})
set_tests_properties(release.sources PROPERTIES RESOURCE_LOCK install)

execute_process(COMMAND git -C ${PROJECT_SOURCE_DIR} cat-file -e ${commit}
  RESULT_VARIABLE status ERROR_QUIET)
if(status EQUAL 0)
  add_custom_command(OUTPUT ${released}/built DEPENDS build-programs
    COMMENT "Building the programs of the first release"
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/build-programs ${commit} ${released}
    COMMAND ${CMAKE_COMMAND} -E touch ${released}/built)
  add_custom_target(adverb_released_programs ALL DEPENDS ${released}/built)
else()
  # They skip, which in the VM would be a failure.
  set_tests_properties(release.conformance.rxe release.conformance.siw PROPERTIES LABELS "")
endif()
