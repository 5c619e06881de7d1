#pragma once

#include <adverb/runtime/detail/text_formatter.hpp>

#include <fmt/format.h>

#include <cstdint>
#include <string>

namespace adverb {

/// What a connection has done since it was made. A channel counts its packets, not its messages.
struct connection_counters {
  std::uint64_t operations = 0;  ///< Work requests that the device was given, receives included.
  std::uint64_t bytes_sent = 0;  ///< By the SENDs and WRITEs among them.
  std::uint64_t bytes_received = 0;  ///< By its own receives that completed, and by READs.
  std::uint64_t doorbells = 0;       ///< Calls that gave the device work requests.
  std::uint64_t credit_stalls = 0;   ///< Sends of a channel that had to wait for room.
  std::uint64_t errors = 0;  ///< Work requests that were refused, or failed but for a flush.
  /// How much is registered in its protection domain now.
  std::uint64_t registered_bytes = 0;
};

/// What a reactor has done since it was made.
struct reactor_counters {
  /// Of this thread's reactor. It takes time in proportion to the open connections.
  [[nodiscard]] static reactor_counters current();

  [[nodiscard]] double completions_per_poll() const noexcept {
    return polls == 0 ? 0 : static_cast<double>(completions) / static_cast<double>(polls);
  }

  std::uint64_t connections = 0;  ///< That are open now.
  /// Over all its connections, open or ended. Regions belong to no reactor, so `registered_bytes`
  /// is that of the whole process.
  connection_counters total;
  std::uint64_t polls = 0;  ///< Of a completion queue, that found something.
  std::uint64_t completions = 0;
  std::uint64_t sleeps = 0;
};

/// One line each.
[[nodiscard]] std::string to_string(const connection_counters& counted);
[[nodiscard]] std::string to_string(const reactor_counters& counted);

}  // namespace adverb

template <>
struct fmt::formatter<adverb::connection_counters> : adverb::detail::text_formatter {};

template <>
struct fmt::formatter<adverb::reactor_counters> : adverb::detail::text_formatter {};
