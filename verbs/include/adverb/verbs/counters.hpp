#pragma once

#include <adverb/runtime/detail/text_formatter.hpp>

#include <fmt/format.h>

#include <cstdint>
#include <string>

namespace adverb {

/// Statistics of a connection since it was created. A channel counts packets, not messages.
struct connection_counters {
  std::uint64_t operations = 0;  ///< Work requests posted to the device, including receives.
  std::uint64_t bytes_sent = 0;  ///< Bytes in the posted SENDs and WRITEs.
  /// Bytes in READs and in completed receives, except those of a shared receive queue.
  std::uint64_t bytes_received = 0;
  std::uint64_t doorbells = 0;      ///< Calls that posted work requests to the device.
  std::uint64_t credit_stalls = 0;  ///< Channel sends that had to wait because of backpressure.
  /// Work requests that failed, before or after posting. Flushed and cancelled ones are not
  /// counted.
  std::uint64_t errors = 0;
  /// Bytes currently registered in the connection's protection domain.
  std::uint64_t registered_bytes = 0;
};

/// Statistics of a reactor since it was created.
struct reactor_counters {
  /// Returns the counters of the calling thread's reactor. The time that this takes is proportional
  /// to the number of open connections.
  [[nodiscard]] static reactor_counters current();

  [[nodiscard]] double completions_per_poll() const noexcept {
    return polls == 0 ? 0 : static_cast<double>(completions) / static_cast<double>(polls);
  }

  std::uint64_t connections = 0;  ///< Connections that are currently open.
  /// The sum over all of the reactor's connections, open or ended. Regions are not tied to a
  /// reactor, so `registered_bytes` covers the whole process.
  connection_counters total;
  std::uint64_t polls = 0;  ///< CQ polls that returned at least one CQE.
  std::uint64_t completions = 0;
  std::uint64_t sleeps = 0;
};

/// Formats the counters as one line.
[[nodiscard]] std::string to_string(const connection_counters& counted);
[[nodiscard]] std::string to_string(const reactor_counters& counted);

}  // namespace adverb

template <>
struct fmt::formatter<adverb::connection_counters> : adverb::detail::text_formatter {};

template <>
struct fmt::formatter<adverb::reactor_counters> : adverb::detail::text_formatter {};
