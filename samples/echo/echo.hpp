#pragma once

// The protocol. A client connects with "echo SIZE" as its private data, where SIZE is the length of
// its longest message, in decimal. It then sends one message at a time, and the server sends each
// one back.
//
// Each side posts a receive before it does what allows the other to send. So no message ever finds
// the receive queue empty, which on iWARP would end the connection.

#include <adverb/runtime/clock.hpp>
#include <adverb/runtime/socket_address.hpp>
#include <adverb/runtime/task.hpp>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace echo {

inline constexpr std::string_view greeting_prefix = "echo ";
inline constexpr std::uint64_t max_message_bytes = std::uint64_t{64} << 20U;

struct client_options {
  std::uint64_t count = 100;
  std::uint64_t size = 64;
  /// For connecting, and for each round trip.
  adverb::duration timeout = std::chrono::seconds{10};
  std::optional<adverb::socket_address> source;
};

/// Serves clients until SIGINT or SIGTERM.
adverb::task<void> serve(std::string address);

/// Sends messages, checks every reply and prints a summary. Throws at the first failure.
adverb::task<void> send(std::string address, client_options options);

}  // namespace echo
