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

# adverb_add_layer(NAME) makes the library adverb::NAME of the current folder.
function(adverb_add_layer name)
  add_library(adverb_${name})
  add_library(adverb::${name} ALIAS adverb_${name})
  target_include_directories(adverb_${name}
    PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> PRIVATE src)
  # g++ would copy small structures in wide loads, which stall on the narrow stores just before them.
  target_compile_options(adverb_${name} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-tree-slp-vectorize>)
  # Static or shared, it can go into a plug-in. Its own calls are still inlined, and it has no unique
  # symbol, which would keep the plug-in from being unloaded.
  target_compile_options(adverb_${name} PRIVATE
    -fno-semantic-interposition $<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique>)
  set_target_properties(adverb_${name} PROPERTIES EXPORT_NAME ${name}
    POSITION_INDEPENDENT_CODE ON DEFINE_SYMBOL "" CXX_VISIBILITY_PRESET default
    UNITY_BUILD ON UNITY_BUILD_MODE GROUP
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  adverb_set_compile_options(adverb_${name})
endfunction()

# adverb_add_sources(LAYER GROUP SOURCE...) adds sources that are compiled as one translation unit.
# That compiles faster, and inlines across files. Groups are named so that adding or moving a file
# can't change what is inlined on a hot path.
function(adverb_add_sources layer group)
  target_sources(adverb_${layer} PRIVATE ${ARGN})
  # A batch size of 0, as in the lint preset, asks for the whole target in one unit.
  if(CMAKE_UNITY_BUILD_BATCH_SIZE STREQUAL 0)
    set(group all)
  endif()
  set_source_files_properties(${ARGN} PROPERTIES UNITY_GROUP ${group})
endfunction()

# adverb_add_program(NAME SOURCE...) makes bin/NAME in the build folder.
function(adverb_add_program name)
  add_executable(${name} ${ARGN})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  adverb_set_compile_options(${name})
endfunction()
