# A plug-in with hidden visibility, as a language binding is, and two programs that load it.
add_library(adverb-test-plugin MODULE plugin.cpp)
target_link_libraries(adverb-test-plugin PRIVATE adverb::adverb)
set_target_properties(adverb-test-plugin PROPERTIES
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_compile_options(adverb-test-plugin PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique>)

# It knows nothing of adverb.
add_executable(adverb-test-plain-host plain_host.cpp)
target_compile_features(adverb-test-plain-host PRIVATE cxx_std_20)

# It shares its reactor, by exporting what it has of adverb.
add_executable(adverb-test-reactor-host reactor_host.cpp)
target_link_libraries(adverb-test-reactor-host PRIVATE adverb::adverb)
set_target_properties(adverb-test-reactor-host PROPERTIES ENABLE_EXPORTS ON)
