include(examples.cmake)
adverb_write_examples(${PROJECT_SOURCE_DIR})

adverb_add_program(adverb-test-readme ${CMAKE_CURRENT_BINARY_DIR}/readme.cpp)
target_link_libraries(adverb-test-readme PRIVATE adverb::adverb)
adverb_add_test(docs.readme COMMAND adverb-test-readme)
set_tests_properties(docs.readme PROPERTIES PASS_REGULAR_EXPRESSION "^read hello\n$")

# An example that no test calls is an unused function, which fails the build.
adverb_add_connection_test_program(docs examples_test.cpp)
target_include_directories(adverb-test-docs PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
adverb_add_test_cases(docs SOURCES examples_test.cpp)
adverb_add_device_test(docs examples DEVICES rxe siw SOURCES examples_test.cpp)
