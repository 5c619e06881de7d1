#pragma once

#include <adverb/runtime/result.hpp>
#include <adverb/verbs/internal/builtin_endpoint.hpp>
#include <adverb/verbs/internal/byte_order.hpp>
#include <adverb/verbs/private_data.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

// What the built-in device puts on a link: one greeting from each end, and then frames.
// docs/wire-format.md has the bytes.

namespace adverb::detail::builtin {

struct greeting {
  greeting_kind kind = greeting_kind::connect;
  std::uint8_t rnr_retry = 0;
  std::uint8_t outgoing_reads = 0;
  std::uint8_t incoming_reads = 0;
  std::uint32_t queue_pair_number = 0;
  /// Padded to its kind's limit on arrival, as InfiniBand does.
  std::vector<std::byte> private_data;

  [[nodiscard]] greeting_bytes encode() const noexcept;
  static result<greeting> decode(const greeting_bytes& wire);
};

enum class frame_kind : std::uint8_t {
  // Requests. Each end numbers its own from 0, in the order it sends them.
  send = 1,
  send_with_immediate,
  write,
  write_with_immediate,
  read,
  fetch_add,
  compare_swap,
  // Answers.
  read_response,
  atomic_response,
  counters,  ///< Nothing but the two counters, which every frame has.
  nak,       ///< The last frame of a connection.
};

/// Whether its payload is that of a WRITE or a READ.
constexpr bool carries_one_sided_data(frame_kind kind) noexcept {
  return kind == frame_kind::write || kind == frame_kind::write_with_immediate ||
         kind == frame_kind::read_response;
}

/// Why a request was refused.
enum class nak_reason : std::uint8_t { none, invalid_request, access, operation, no_receive };

/// Every frame carries them.
struct link_counters {
  std::uint32_t requests_done = 0;    ///< How many of the peer's requests were carried out.
  std::uint32_t receives_posted = 0;  ///< How many receives were ever posted.
};

struct frame_header {
  static constexpr std::size_t wire_size = 32;

  frame_kind kind = frame_kind::counters;
  nak_reason reason = nak_reason::none;
  /// Of the payload that follows; in a READ request, which has none, of the data that is wanted.
  std::uint32_t length = 0;
  std::uint32_t key = 0;
  std::uint32_t immediate = 0;  ///< In a NAK: the number of the request.
  std::uint64_t address = 0;    ///< In an atomic response: the old value.

  // Field by field, in place: a whole header that is read just after its parts were written stalls
  // the CPU.
  void encode(std::span<std::byte, wire_size> wire, link_counters counters) const noexcept {
    put<0>(wire, static_cast<std::uint32_t>(kind) | (static_cast<std::uint32_t>(reason) << 8U));
    put<4>(wire, length);
    put<8>(wire, counters.requests_done);
    put<12>(wire, counters.receives_posted);
    put<16>(wire, key);
    put<20>(wire, immediate);
    put<24>(wire, address);
  }

  link_counters decode(std::span<const std::byte, wire_size> wire) noexcept {
    link_counters counters;
    kind = static_cast<frame_kind>(wire[0]);
    reason = static_cast<nak_reason>(wire[1]);
    get<4>(wire, length);
    get<8>(wire, counters.requests_done);
    get<12>(wire, counters.receives_posted);
    get<16>(wire, key);
    get<20>(wire, immediate);
    get<24>(wire, address);
    return counters;
  }
};

/// An atomic request's payload: the addend or the expected value, and then the new value.
using atomic_operands = std::array<std::byte, 16>;

}  // namespace adverb::detail::builtin
