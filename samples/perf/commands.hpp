#pragma once

// What the commands of adverb-perf do. They fail by throwing.

#include <adverb/adverb.hpp>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

namespace perf {

inline constexpr std::uint64_t unset = UINT64_MAX;

struct run_options {
  std::string test = "channel_lat";
  std::optional<std::string> memory;
  std::optional<adverb::socket_address> source;
  std::optional<adverb::shared_secret> secret;
  std::uint64_t size = unset;   ///< Then it sweeps.
  std::uint64_t depth = unset;  ///< Then it is the test's usual one.
  adverb::duration time = std::chrono::seconds{1};
  std::uint64_t idle = unset;
  bool json = false;
};

/// Serves clients until SIGINT or SIGTERM.
adverb::task<void> serve(std::string address, std::optional<adverb::shared_secret> secret);

/// Prints each result as it comes.
adverb::task<void> run(std::string address, run_options options);

}  // namespace perf
