#pragma once

#include <adverb/net/transfer_peer.hpp>
#include <adverb/net/transfer_plan.hpp>
#include <adverb/runtime/detail/counted.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/verbs/detail/buffer_hold.hpp>
#include <adverb/verbs/work_completion.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace adverb::detail::transfers {

/// Some of a plan's bytes, counted in the order of its list.
struct stretch {
  std::uint64_t start = 0;
  std::uint64_t bytes = 0;
  /// Where `start` lies: in which extent, and how far into it.
  std::size_t extent = 0;
  std::uint64_t skipped = 0;
};

/// A plan that is valid, with its neighbours merged into extents.
class checked_plan final : public counted {
 public:
  /// `kind` is READ or WRITE.
  static result<counted_ptr<checked_plan>> make(opcode kind, const page_plan& plan,
                                                const protection_domain& domain);
  static result<counted_ptr<checked_plan>> make(opcode kind, const range_plan& plan,
                                                const protection_domain& domain);

  checked_plan(opcode its_kind, registered_slice its_local, const remote_segment& segment) noexcept
      : kind(its_kind), local(its_local), remote(identity_of(segment)) {}

  [[nodiscard]] bool is_write() const noexcept { return kind == opcode::write; }
  [[nodiscard]] access needed() const noexcept {
    return is_write() ? access::remote_write : access::remote_read;
  }
  /// All are complete but for those that touch a stretch of `missing`.
  [[nodiscard]] completed_pages all_but(std::span<const stretch> missing) const;

  /// Cuts the front off `rest`: up to `most_bytes`, in up to `most_pieces` calls of
  /// `visit(local_offset, remote_offset, length)`. Gives the number of those.
  template <class Visit>
  [[gnu::always_inline]] std::uint32_t take(stretch& rest, std::uint64_t most_bytes,
                                            std::uint32_t most_pieces, Visit visit) const noexcept {
    const range_pair* const first = &extents[rest.extent];
    const range_pair* const end =
        first + std::min<std::size_t>(most_pieces, extents.size() - rest.extent);
    const std::uint64_t wanted = std::min(rest.bytes, most_bytes);
    std::uint64_t left = wanted;
    std::uint64_t skipped = rest.skipped;
    const range_pair* next = first;
    if (skipped > 0 && next->length - skipped <= left) {
      visit(next->local_offset + skipped, next->remote_offset + skipped, next->length - skipped);
      left -= next++->length - std::exchange(skipped, 0);
    }
    for (; skipped == 0 && next != end && next->length <= left; ++next) {
      left -= next->length;
      visit(next->local_offset, next->remote_offset, next->length);
    }
    const bool cuts = next != end && left > 0;
    if (cuts) {
      visit(next->local_offset + skipped, next->remote_offset + skipped, left);
      skipped += std::exchange(left, 0);
    }
    const std::uint64_t taken = wanted - left;
    rest = {rest.start + taken, rest.bytes - taken, static_cast<std::size_t>(next - extents.data()),
            skipped};
    return static_cast<std::uint32_t>(next - first) + (cuts ? 1 : 0);
  }

  const opcode kind;
  const registered_slice local;
  const segment_identity remote;
  std::vector<range_pair> extents;  ///< None is empty.
  std::uint64_t bytes = 0;

 private:
  [[nodiscard]] result<void> check_memory(const protection_domain& domain) const;
  void add_pages(const page_set& own, const page_set& theirs);
  /// The place in the plan's list of the page or range that has this byte.
  [[nodiscard]] std::size_t place_of(std::uint64_t byte) const noexcept;

  buffer_hold hold_{origin_of(local).cell};
  std::size_t count_ = 0;
  std::uint64_t page_bytes_ = 0;           ///< 0 for ranges.
  std::vector<std::uint64_t> range_ends_;  ///< The bytes up to and including each range.
};

}  // namespace adverb::detail::transfers
