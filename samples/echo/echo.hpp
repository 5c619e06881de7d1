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
  /// The limit for connecting, and for each round trip.
  adverb::duration timeout = std::chrono::seconds{10};
  std::optional<adverb::socket_address> source;
  std::optional<adverb::shared_secret> secret;
};

/// Sends each message back to the client that sent it, until SIGINT or SIGTERM.
adverb::task<adverb::result<void>> serve(std::string address, const server_options& options);

/// Sends messages, checks every reply and prints a summary. Throws if a round trip fails, with the
/// number of the message in the exception's text.
adverb::task<adverb::result<void>> send(std::string address, client_options options);

}  // namespace echo
