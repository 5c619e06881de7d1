#pragma once

#include <adverb/net/transfer_plan.hpp>
#include <adverb/runtime/result.hpp>

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace adverb::detail::transfers {

struct lease_identity {
  std::uint64_t run = 0;
  std::uint64_t segment = 0;
  std::uint64_t serial = 0;
  access allowed = access::local;
};

/// A view of a token's bytes. They list what is lent, so that the initiator can refuse a plan that
/// goes beyond it without asking the owner.
class lease_token {
 public:
  /// `ranges` may come in any order, and overlap.
  static std::vector<std::byte> encode(const lease_identity& identity,
                                       std::vector<byte_range> ranges);
  /// Errors: invalid_argument.
  static result<lease_token> decode(std::span<const std::byte> wire);

  [[nodiscard]] bool covers(byte_range wanted) const noexcept;

  lease_identity identity;

 private:
  [[nodiscard]] byte_range range_at(std::size_t index) const noexcept;

  std::span<const std::byte> ranges_;  ///< In ascending order, with gaps between them.
};

}  // namespace adverb::detail::transfers
