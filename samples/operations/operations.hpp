#pragma once

// The protocol. The server gives each client a window of memory to READ and WRITE, and names it in
// the private data with which it accepts. The window is a row of slots, and slot N starts out with
// pattern N. The server also sends back every message, which is at most a slot long.

#include <adverb/runtime/task.hpp>

#include <cstdint>
#include <string>

namespace operations {

inline constexpr std::uint64_t slot_bytes = 64;
inline constexpr std::uint64_t slot_count = 64;

/// Serves clients until SIGINT or SIGTERM.
adverb::task<void> serve(std::string address);

/// Runs each operation `count` times, verifies every run, and prints the mean latencies. Throws at
/// the first failure.
adverb::task<void> run(std::string address, std::uint64_t count);

}  // namespace operations
