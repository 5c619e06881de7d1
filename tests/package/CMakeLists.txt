# A sanitized library links only into a sanitized program, and these take a while.
if(CMAKE_BUILD_TYPE STREQUAL Release)
  foreach(way installed deb subdirectory fetched headers)
    adverb_add_test(package.${way} LABELS package ENVIRONMENT CXX=${CMAKE_CXX_COMPILER}
      COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${way} ${PROJECT_BINARY_DIR})
  endforeach()
  # Both write the build's list of installed files.
  set_tests_properties(package.installed package.deb PROPERTIES RESOURCE_LOCK install)
endif()

# So that the outside program is linted too.
adverb_add_program(adverb-test-outside outside/main.cpp)
target_link_libraries(adverb-test-outside PRIVATE adverb::adverb)
set_target_properties(adverb-test-outside PROPERTIES EXCLUDE_FROM_ALL ON)
