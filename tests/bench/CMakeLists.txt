adverb_add_program(adverb-bench-await-cost await_cost.cpp)
target_link_libraries(adverb-bench-await-cost PRIVATE adverb::adverb)
