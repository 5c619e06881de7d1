# Built here too, for the compiler's warnings and for lint.
adverb_add_program(adverb-test-outside outside/main.cpp)
target_link_libraries(adverb-test-outside PRIVATE adverb::adverb)
set_target_properties(adverb-test-outside PROPERTIES EXCLUDE_FROM_ALL ON)

# A sanitized library links only into a sanitized program, and these take a while.
if(NOT CMAKE_BUILD_TYPE STREQUAL Release)
  set(only_for_lint EXCLUDE_FROM_ALL)
endif()
add_subdirectory(plugin ${only_for_lint})
foreach(target plugin plain-host reactor-host)
  adverb_set_compile_options(adverb-test-${target})
endforeach()
if(only_for_lint)
  return()
endif()

foreach(way installed deb source headers)
  adverb_add_test(package.${way} LABELS package ENVIRONMENT CXX=${CMAKE_CXX_COMPILER}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${way} ${PROJECT_BINARY_DIR})
endforeach()
# Both write the build's list of installed files.
set_tests_properties(package.installed package.deb PROPERTIES RESOURCE_LOCK install)
set_tests_properties(package.source package.headers PROPERTIES COST 100)

set(rxe rdma://10.77.0.1:0)
set(siw rdma://10.78.0.1:0)
foreach(device rxe siw)
  adverb_add_test(package.plugin.${device} LABELS rdma COMMAND
    ${CMAKE_CURRENT_SOURCE_DIR}/plugin/reload ${CMAKE_CURRENT_BINARY_DIR}/plugin ${${device}})
  set_tests_properties(package.plugin.${device} PROPERTIES RUN_SERIAL ON)
endforeach()
