#pragma once

#include <adverb/adverb.hpp>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "common/cores.hpp"

namespace echo {

struct server_options {
  sample::core_options cores;
  std::optional<adverb::shared_secret> secret;
};

struct client_options {
  std::uint64_t count = 100;
  std::uint64_t size = 64;
  /// For connecting, and for each round trip.
  adverb::duration timeout = std::chrono::seconds{10};
  std::optional<adverb::socket_address> source;
  std::optional<adverb::shared_secret> secret;
};

/// Sends every message of every client back, until SIGINT or SIGTERM.
adverb::task<void> serve(std::string address, const server_options& options);

/// Sends messages, checks every reply and prints a summary. Throws at the first failure.
adverb::task<void> send(std::string address, client_options options);

}  // namespace echo
