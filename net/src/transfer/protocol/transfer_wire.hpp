#pragma once

#include <adverb/runtime/result.hpp>
#include <adverb/verbs/flags.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// The messages of a rail. docs/protocols.md has their bytes. Each `decode` fails as
// protocol_violation, and those of the handshake also as unsupported.

namespace adverb::detail::transfers {

inline constexpr std::size_t max_addresses = 16;
inline constexpr std::size_t max_name_bytes = 255;
inline constexpr std::size_t max_note_bytes = 4096;
inline constexpr std::size_t max_message_bytes = 8192;
/// These three are for one peer. Its rails include lost ones whose end the owner has yet to notice.
inline constexpr std::size_t max_rails = 256;
inline constexpr std::size_t max_unanswered = 1024;
inline constexpr std::size_t max_open_writes = 1024;

using wire_bytes = std::vector<std::byte>;
using random_id = std::array<std::byte, 16>;
[[nodiscard]] random_id draw_random_id() noexcept;

/// The initiator's first message on a rail's channel.
struct hello {
  static result<hello> decode(std::span<const std::byte> wire);
  [[nodiscard]] wire_bytes encode() const;

  random_id initiator{};  ///< The same on all of its rails.
};

/// The private data of a rail's queue pair.
struct rail_ticket {
  /// Gives nothing for other private data.
  static std::optional<rail_ticket> decode(std::span<const std::byte> wire) noexcept;
  [[nodiscard]] wire_bytes encode() const;

  std::uint64_t rail = 0;
  random_id proof{};
};

/// The answer to a hello. An empty message follows it once the owner has the queue pair.
struct welcome {
  static result<welcome> decode(std::span<const std::byte> wire);
  [[nodiscard]] wire_bytes encode() const;

  std::uint64_t run = 0;
  /// Changes when the owner has forgotten the initiator.
  std::uint64_t session = 0;
  bool has_had_requests = false;
  rail_ticket ticket;
  std::vector<std::string> addresses;
  std::uint8_t reached = 0;  ///< The place in `addresses` that this rail came to.
};

enum class request_kind : std::uint8_t {
  open = 1,     ///< Finds the segment that `text` names.
  check,        ///< Gives a segment's keys, if it, the lease and the WRITE are still valid.
  begin_write,  ///< The same for a new WRITE, whose note is `text`.
  finish,       ///< Confirms a transfer.
  release,      ///< The same, and ends the lease.
  abandon,      ///< Ends a WRITE that has failed.
  fence,        ///< Destroys the owner's queue pair of `rail`.
};

/// A number that is 0 names nothing.
struct request {
  /// `text` points into `wire`.
  static result<request> decode(std::span<const std::byte> wire);
  void encode_into(wire_bytes& wire) const;

  request_kind kind{};
  std::uint64_t serial = 0;
  std::uint64_t oldest_unanswered = 0;
  std::uint64_t run = 0;
  std::uint64_t segment = 0;
  std::uint64_t lease = 0;
  std::uint64_t write = 0;
  std::uint64_t rail = 0;
  std::string_view text = {};
};

enum class reply_status : std::uint8_t {
  success,
  not_found,
  withdrawn,
  lease_ended,
  other_run,
  not_allowed,
  write_forgotten,
  too_many_notes,
};

/// For any status but success.
[[nodiscard]] error explain(reply_status status) noexcept;

/// A segment's key on one rail. It is empty if that rail's device can't reach the memory.
struct rail_key {
  std::uint64_t rail = 0;
  std::optional<std::uint32_t> key;
};

/// Where a process on the owner's host finds a segment's file. A process of 0 means that it has
/// none.
struct file_location {
  std::uint32_t process = 0;
  std::uint32_t descriptor = 0;
};

/// All but the first two fields describe the segment, after open, check and begin_write.
struct reply {
  static result<reply> decode(std::span<const std::byte> wire);
  [[nodiscard]] wire_bytes encode() const;

  std::uint64_t serial = 0;
  reply_status status = reply_status::success;
  access allowed = access::local;
  bool cpu_accessible = true;
  std::uint64_t run = 0;
  std::uint64_t segment = 0;
  std::uint64_t address = 0;
  std::uint64_t size = 0;
  file_location file = {};
  std::vector<rail_key> keys = {};
};

}  // namespace adverb::detail::transfers
