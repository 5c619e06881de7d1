#pragma once

#include <adverb/runtime/error.hpp>
#include <adverb/runtime/internal/shortage.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

namespace adverb::detail {

/// Private data may arrive padded, so only its start can be compared.
[[nodiscard]] inline bool starts_with(std::span<const std::byte> private_data,
                                      std::span<const std::byte> start) noexcept {
  return private_data.size() >= start.size() &&
         std::ranges::equal(private_data.first(start.size()), start);
}

/// The private data of a rejection by which a listener says what it has run out of.
using shortage_notice = std::array<std::byte, 13>;

[[nodiscard]] shortage_notice notice_of(resource lacking) noexcept;
/// The private data of a rejection by a listener whose settings rule the transport or device out.
[[nodiscard]] std::span<const std::byte> ban_notice() noexcept;
/// `out_of_resources` or `refused` for such a notice, and otherwise `rejected`.
error explain_rejection_data(std::span<const std::byte> private_data);

}  // namespace adverb::detail
