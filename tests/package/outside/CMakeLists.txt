# Somebody else's project, which takes adverb from its source folder, from git, or as a package.
cmake_minimum_required(VERSION 3.25)
project(outside LANGUAGES C CXX)
enable_testing()

if(ADVERB_FOLDER)
  add_subdirectory(${ADVERB_FOLDER} _deps/adverb-build)
elseif(ADVERB_URL)
  include(FetchContent)
  FetchContent_Declare(adverb GIT_REPOSITORY ${ADVERB_URL} GIT_TAG main)
  FetchContent_MakeAvailable(adverb)
else()
  find_package(adverb 0.1 REQUIRED)
endif()

add_executable(outside main.cpp)
target_link_libraries(outside PRIVATE adverb::adverb)

# It has no #include, so it compiles only with the precompiled header.
file(CONFIGURE OUTPUT precompiled.cpp CONTENT "int main() { adverb::reactor reactor; }")
add_executable(precompiled ${CMAKE_CURRENT_BINARY_DIR}/precompiled.cpp)
target_link_libraries(precompiled PRIVATE adverb::precompiled)
# A C source must not get the header.
file(CONFIGURE OUTPUT plain.c CONTENT "int in_c;")
add_library(in_c OBJECT ${CMAKE_CURRENT_BINARY_DIR}/plain.c)
target_link_libraries(in_c PRIVATE adverb::precompiled)

add_subdirectory(../plugin plugin EXCLUDE_FROM_ALL)
