#pragma once

// The commands of adverb-perf.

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
  std::uint64_t size = unset;   ///< If unset, sizes from 1 byte to 1 MiB are measured.
  std::uint64_t depth = unset;  ///< If unset, the test's `usual_depth` applies.
  adverb::duration time = std::chrono::seconds{1};
  std::uint64_t idle = unset;
  bool json = false;
};

/// Serves clients until SIGINT or SIGTERM.
adverb::task<adverb::result<void>> serve(std::string address,
                                         std::optional<adverb::shared_secret> secret);

/// Runs one test, and prints each result as soon as it is measured.
adverb::task<adverb::result<void>> run(std::string address, run_options options);

}  // namespace perf
