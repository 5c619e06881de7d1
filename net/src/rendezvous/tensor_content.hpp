#pragma once

// Protobuf's encoding of `bytes tensor_content = 1`, without copies of the content.

#include <adverb/runtime/result.hpp>

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

namespace adverb::detail {

/// What goes before content of this size.
std::vector<std::byte> tensor_content_prefix(std::uint64_t size);

/// Calls `take` with each chunk of content in a serialized message.
/// Errors: protocol_violation.
result<void> read_tensor_content(std::span<const std::byte> wire,
                                 const std::function<void(std::span<const std::byte>)>& take);

}  // namespace adverb::detail
