cmake_minimum_required(VERSION 3.25)
project(adverb VERSION 0.1.0 LANGUAGES CXX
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
