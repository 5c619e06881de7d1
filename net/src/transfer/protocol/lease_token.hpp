#pragma once

#include <adverb/net/transfer_plan.hpp>
#include <adverb/runtime/result.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace adverb::detail::transfers {

struct lease_identity {
  std::uint64_t run = 0;
  std::uint64_t segment = 0;
  std::uint64_t serial = 0;
  access allowed = access::local;
};

inline constexpr std::uint64_t max_layers = 65'536;

/// How often a lease's ranges repeat, and how far apart. No two repeats overlap.
struct layering {
  std::uint64_t count = 1;
  std::uint64_t stride = 0;
};

/// A view of a token's bytes. They list what is lent, so that the initiator can refuse a plan that
/// goes beyond it without asking the owner.
class lease_token {
 public:
  /// `ranges` may come in any order, and overlap.
  static std::vector<std::byte> encode(const lease_identity& identity,
                                       std::vector<byte_range> ranges, layering layers = {});
  /// Errors: invalid_argument.
  static result<lease_token> decode(std::span<const std::byte> wire);

  /// The offset of the first of these bytes that is not lent, if there is one.
  [[nodiscard]] std::optional<std::uint64_t> first_outside(byte_range wanted) const noexcept;

  lease_identity identity;

 private:
  [[nodiscard]] byte_range range_at(std::size_t index) const noexcept;
  /// How many bytes from `offset` on are lent in one range.
  [[nodiscard]] std::uint64_t lent_from(std::uint64_t offset) const noexcept;

  layering layers_;
  std::span<const std::byte> ranges_;  ///< In ascending order, with gaps between them.
};

}  // namespace adverb::detail::transfers
