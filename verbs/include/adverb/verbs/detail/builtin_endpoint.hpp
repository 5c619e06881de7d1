#pragma once

#include <adverb/runtime/result.hpp>
#include <adverb/verbs/detail/byte_link.hpp>
#include <adverb/verbs/detail/endpoint.hpp>

#include <array>
#include <cstddef>
#include <memory>
#include <span>
#include <string>

namespace adverb::detail {

/// The first bytes that each end of a built-in connection sends.
using greeting_bytes = std::array<std::byte, 208>;

/// Whether `start`, the first bytes from a peer, could begin a greeting.
[[nodiscard]] bool could_be_greeting(std::span<const std::byte> start) noexcept;

struct link_ends {
  std::unique_ptr<byte_link> link;
  std::string local_address;
  std::string peer_address;
};

/// The built-in device's end of a connection that we are making.
std::unique_ptr<endpoint> make_connecting_endpoint(link_ends ends);

/// The same for one that a peer asks for, with the greeting that was read from the link.
/// Errors: protocol_violation, unsupported.
result<std::unique_ptr<endpoint>> make_accepting_endpoint(link_ends ends,
                                                          const greeting_bytes& request);

}  // namespace adverb::detail
