#pragma once

#include <cstddef>
#include <vector>

namespace adverb {

/// The most private data that every transport carries. It may arrive padded with zeros.
inline constexpr std::size_t max_connect_private_data = 56;
inline constexpr std::size_t max_accept_private_data = 196;
inline constexpr std::size_t max_reject_private_data = 148;

/// What a `rejected` error carries: `error.attachment<rejection>()`.
struct rejection {
  std::vector<std::byte> private_data;
};

}  // namespace adverb
