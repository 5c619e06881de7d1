#pragma once

#include <adverb/runtime/result.hpp>
#include <adverb/verbs/internal/byte_link.hpp>
#include <adverb/verbs/internal/endpoint.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace adverb::detail {

/// The first bytes that each end of a built-in connection sends.
using greeting_bytes = std::array<std::byte, 208>;

enum class greeting_kind : std::uint8_t { connect = 1, accept, reject, inquire, transports };

/// A greeting of this version, with nothing filled in but its kind.
[[nodiscard]] greeting_bytes blank_greeting(greeting_kind kind) noexcept;
[[nodiscard]] greeting_bytes rejection_greeting(std::span<const std::byte> private_data) noexcept;
/// The rejection by a listener that lacks something.
[[nodiscard]] greeting_bytes shortage_greeting(resource lacking) noexcept;
/// Any number, as the peer chose it.
/// Errors: protocol_violation; unsupported, for another version.
result<greeting_kind> kind_of(const greeting_bytes& wire);

/// Whether `start`, the first bytes from a peer, could begin a greeting.
[[nodiscard]] bool could_be_greeting(std::span<const std::byte> start) noexcept;

/// Reads what the link has of a greeting, of which `size` bytes are in already. Says whether to
/// look at it now: it is complete, or can't be a greeting.
result<bool> read_greeting(byte_link& link, greeting_bytes& wire, std::size_t& size);
/// For a last word on a link that has carried nothing yet, and so has room for it.
void write_greeting(byte_link& link, greeting_bytes wire) noexcept;

struct link_ends {
  std::unique_ptr<byte_link> link;
  transport way;
  std::string local_address;
  std::string peer_address;
  std::optional<socket_address> local_ip = {};  ///< On TCP.
};

/// The end of a connection that we are making. `on` is `device::builtin()`.
std::unique_ptr<endpoint> make_connecting_endpoint(const device& on, link_ends ends);

/// The same for one that a peer asks for, with the greeting that was read from the link.
/// Errors: protocol_violation, unsupported.
result<std::unique_ptr<endpoint>> make_accepting_endpoint(const device& on, link_ends&& ends,
                                                          const greeting_bytes& request);

}  // namespace adverb::detail
