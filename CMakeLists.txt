cmake_minimum_required(VERSION 3.25)
project(adverb VERSION 0.2.0 LANGUAGES CXX
        DESCRIPTION "An asynchronous C++20 coroutine runtime for RDMA")

option(ADVERB_BUILD_SAMPLES "Build the sample programs" ${PROJECT_IS_TOP_LEVEL})
option(ADVERB_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(ADVERB_INSTALL "Generate the install rules" ${PROJECT_IS_TOP_LEVEL})

include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

add_subdirectory(runtime)
add_subdirectory(verbs)
add_subdirectory(net)

add_library(adverb INTERFACE)
add_library(adverb::adverb ALIAS adverb)
target_link_libraries(adverb INTERFACE adverb::net)

# Most of what the header costs is parsing the standard library and fmt, which only this avoids. It
# is a target of its own because it includes the header in every C++ source of whatever links it.
add_library(adverb_precompiled INTERFACE)
add_library(adverb::precompiled ALIAS adverb_precompiled)
set_target_properties(adverb_precompiled PROPERTIES EXPORT_NAME precompiled)
target_link_libraries(adverb_precompiled INTERFACE adverb)
target_precompile_headers(adverb_precompiled INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:<adverb/adverb.hpp$<ANGLE-R>>")

if(ADVERB_BUILD_SAMPLES)
  add_subdirectory(samples)
endif()

if(ADVERB_INSTALL)
  include(cmake/install.cmake)
endif()

if(ADVERB_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
