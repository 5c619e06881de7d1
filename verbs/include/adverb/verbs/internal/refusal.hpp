#pragma once

#include <adverb/runtime/error.hpp>
#include <adverb/runtime/internal/shortage.hpp>

#include <array>
#include <cstddef>
#include <span>

namespace adverb::detail {

/// The private data of a rejection by which a listener says what it has run out of.
using shortage_notice = std::array<std::byte, 13>;

[[nodiscard]] shortage_notice notice_of(resource lacking) noexcept;
/// `out_of_resources` for such a notice, and otherwise `rejected`.
error explain_rejection_data(std::span<const std::byte> private_data);

}  // namespace adverb::detail
