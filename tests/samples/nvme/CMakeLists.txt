set(conformance commands_test.cpp connecting_test.cpp)
set(others allocation_test.cpp program_test.cpp)
adverb_add_connection_test_program(nvme ${conformance} ${others} linux_host_test.cpp test_host.cpp)
target_link_libraries(adverb-test-nvme PRIVATE adverb_nvme)
add_dependencies(adverb-test-nvme adverb-nvme)

adverb_add_conformance_tests(nvme ${conformance})
adverb_add_test_cases(nvme SOURCES ${others})
adverb_add_device_test(nvme linux_host DEVICES rxe siw SOURCES linux_host_test.cpp)
