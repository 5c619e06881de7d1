# The shapes of target that the project builds.

function(adverb_set_compile_options target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF CXX_SCAN_FOR_MODULES OFF)
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wpedantic -Wconversion -Wsign-conversion -Wold-style-cast -Woverloaded-virtual
    # Designated initializers leave out the fields whose default is wanted.
    -Wno-missing-field-initializers)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # g++ takes an included source for a header, in which an unnamed namespace is suspect.
    target_compile_options(${target} PRIVATE -Wno-subobject-linkage)
  endif()
endfunction()

# adverb_add_layer(NAME SOURCE...) makes the library adverb::NAME from the current folder.
function(adverb_add_layer name)
  add_library(adverb_${name} ${ARGN})
  add_library(adverb::${name} ALIAS adverb_${name})
  target_include_directories(adverb_${name}
    PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> PRIVATE src)
  # g++ would copy small structures in wide loads, which stall on the narrow stores just before them.
  target_compile_options(adverb_${name} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-tree-slp-vectorize>)
  # Joined sources compile faster, and inline across files.
  set_target_properties(adverb_${name} PROPERTIES EXPORT_NAME ${name} UNITY_BUILD ON
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  adverb_set_compile_options(adverb_${name})
endfunction()

# adverb_add_program(NAME SOURCE...) makes bin/NAME in the build folder.
function(adverb_add_program name)
  add_executable(${name} ${ARGN})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  adverb_set_compile_options(${name})
endfunction()
