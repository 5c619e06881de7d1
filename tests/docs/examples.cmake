# adverb_extract_examples(PAGE INCLUDES CODE) gives the C++ blocks of a Markdown file: their
# #include lines, and all the rest. Editing the page makes the next build extract them again.
function(adverb_extract_examples page includes_variable code_variable)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
  file(READ ${page} text)
  set(code "")
  while(text MATCHES "\n```(cpp|c\\+\\+)\n(.*)")
    set(text "${CMAKE_MATCH_2}")
    string(FIND "${text}" "```" end)
    string(SUBSTRING "${text}" 0 ${end} block)
    string(APPEND code "${block}\n")
  endwhile()
  set(include_line "#include [^\n]*\n")
  string(REGEX MATCHALL "${include_line}" includes "${code}")
  string(REGEX REPLACE "${include_line}" "" code "${code}")
  set(${includes_variable} "${includes}" PARENT_SCOPE)
  set(${code_variable} "${code}" PARENT_SCOPE)
endfunction()

# adverb_write_examples(ROOT) writes the examples of the source tree at ROOT into the current build
# folder. The README's is a whole program, readme.cpp. Each other page becomes a namespace within an
# unnamed one, in examples.inc.
function(adverb_write_examples root)
  adverb_extract_examples(${root}/README.md includes code)
  string(JOIN "" includes ${includes})
  file(CONFIGURE OUTPUT readme.cpp @ONLY CONTENT
    "@includes@// NOLINTBEGIN(misc-use-internal-linkage)\n@code@// NOLINTEND(misc-use-internal-linkage)\n")

  file(GLOB pages CONFIGURE_DEPENDS ${root}/docs/*.md)
  set(examples "")
  set(all_includes "")
  foreach(page IN LISTS pages)
    adverb_extract_examples(${page} includes code)
    cmake_path(GET page STEM name)
    string(MAKE_C_IDENTIFIER ${name} name)
    if(NOT code STREQUAL "")
      list(APPEND all_includes ${includes})
      string(APPEND examples "namespace {\nnamespace ${name} {\n${code}}\n}\n")
    endif()
  endforeach()
  list(REMOVE_DUPLICATES all_includes)
  string(JOIN "" all_includes ${all_includes})
  file(CONFIGURE OUTPUT examples.inc CONTENT "@all_includes@@examples@" @ONLY)
endfunction()
