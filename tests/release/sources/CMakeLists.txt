# The samples and doc examples of the release in the folder RELEASE, on an installed adverb.
cmake_minimum_required(VERSION 3.25)
project(released_sources LANGUAGES CXX)

set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
find_package(adverb 0.1 REQUIRED)
include(${RELEASE}/cmake/targets.cmake)
add_subdirectory(${RELEASE}/samples samples)

include(../../docs/examples.cmake)
adverb_write_examples(${RELEASE})
add_executable(readme ${CMAKE_CURRENT_BINARY_DIR}/readme.cpp)
target_link_libraries(readme PRIVATE adverb::adverb)
file(CONFIGURE OUTPUT examples.cpp CONTENT "#include \"examples.inc\"\n")
add_library(examples OBJECT ${CMAKE_CURRENT_BINARY_DIR}/examples.cpp)
target_link_libraries(examples PRIVATE adverb::adverb)
