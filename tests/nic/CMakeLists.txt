# tests/nic/run takes the conformance cases from this list. They are safe on anybody's host, since
# they also run in every plain `./dev test`.
set(lines "")
foreach(folder verbs net net/channel net/rpc)
  get_filename_component(program ${folder} NAME)
  get_directory_property(sources DIRECTORY ../${folder} DEFINITION conformance)
  if(NOT sources)
    message(FATAL_ERROR "tests/${folder} names no conformance cases")
  endif()
  list(TRANSFORM sources REPLACE "(.+)" "${program} \\1\n")
  string(JOIN "" lines "${lines}" ${sources})
endforeach()
file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/bin/conformance-sources.txt CONTENT "${lines}")

# What `./dev test-nic` builds.
add_custom_target(nic-programs)
add_dependencies(nic-programs adverb-echo adverb-info adverb-operations adverb-perf adverb-rendezvous
  adverb-test-channel adverb-test-net adverb-test-rpc adverb-test-verbs)

adverb_add_test(nic.quick COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${PROJECT_BINARY_DIR}/bin
  LABELS rdma)
set_tests_properties(nic.quick PROPERTIES RUN_SERIAL ON)
