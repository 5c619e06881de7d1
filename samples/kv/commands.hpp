#pragma once

// The commands `serve` and `bench` of adverb-kv.

#include <adverb/adverb.hpp>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "common/cores.hpp"

namespace kv {

struct server_options {
  sample::core_options cores;
  std::uint64_t memory = std::uint64_t{256} << 20U;
  std::optional<adverb::socket_address> resp;
  std::optional<adverb::socket_address> resp_rdma;
  std::optional<adverb::shared_secret> secret;
};

/// Serves clients until SIGINT or SIGTERM.
adverb::task<adverb::result<void>> serve(std::string address, const server_options& options);

struct bench_options {
  std::uint64_t keys = 100'000;
  std::uint64_t size = 64;
  std::uint64_t depth = 128;
  adverb::duration time = std::chrono::seconds{2};
  adverb::channel_options channel;
};

/// Sets the keys "bench:N", reads them back and checks their values. Prints the SET and GET rates.
adverb::task<adverb::result<void>> bench(std::string address, bench_options options);

}  // namespace kv
