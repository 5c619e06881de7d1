#pragma once

#include <cstddef>
#include <vector>

namespace adverb {

/// The maximum sizes of private data, in bytes, that every transport can carry. The peer may
/// receive the data padded with zeros.
inline constexpr std::size_t max_connect_private_data = 56;
inline constexpr std::size_t max_accept_private_data = 196;
inline constexpr std::size_t max_reject_private_data = 148;

/// The attachment of a `rejected` error. Get it with `error.attachment<rejection>()`.
struct rejection {
  std::vector<std::byte> private_data;
};

}  // namespace adverb
