#include "checked_plan.hpp"

#include <adverb/verbs/internal/domain_use.hpp>

#include <algorithm>
#include <memory>
#include <optional>

#include "transfer/protocol/page_checks.hpp"

namespace adverb::detail::transfers {
namespace {

/// An index that is in the list twice.
std::optional<std::uint32_t> find_repeat(std::span<const std::uint32_t> indices,
                                         std::uint32_t highest) {
  // Only the words that the list falls in are cleared, so a few pages of a huge pool cost little.
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): a vector would clear all.
  const auto seen = std::make_unique_for_overwrite<std::uint64_t[]>((highest / 64) + 1);
  for (const std::uint32_t index : indices) seen[index / 64] = 0;
  for (const std::uint32_t index : indices) {
    const std::uint64_t bit = std::uint64_t{1} << (index % 64);
    if ((seen[index / 64] & bit) != 0) return index;
    seen[index / 64] |= bit;
  }
  return std::nullopt;
}

/// The offset of a byte that two of the extents write to.
std::optional<std::uint64_t> find_overlap(const std::vector<range_pair>& extents,
                                          std::uint64_t range_pair::* target) {
  std::vector<byte_range> sorted;
  sorted.reserve(extents.size());
  for (const range_pair& each : extents) sorted.push_back({each.*target, each.length});
  std::ranges::sort(sorted, {}, &byte_range::offset);
  const auto found = std::ranges::adjacent_find(sorted, [](byte_range first, byte_range second) {
    return second.offset - first.offset < first.length;
  });
  return found == sorted.end() ? std::nullopt : std::optional{found[1].offset};
}

template <class Memory>
page_set pages_of(const page_list<Memory>& list, std::uint64_t page_bytes) noexcept {
  return {page_bytes, list.indices, list.stride, list.offset};
}

bool follows(const range_pair& first, const range_pair& second) noexcept {
  return second.local_offset == first.local_offset + first.length &&
         second.remote_offset == first.remote_offset + first.length;
}

}  // namespace

result<void> checked_plan::check_memory(const protection_domain& domain) const {
  if (remote.serial == 0) {
    return error{errc::invalid_argument}.with_cause("the remote segment is not one from open()");
  }
  if (!has(remote.allowed, needed())) {
    return error{errc::remote_access}.with_cause("the segment does not allow it");
  }
  const error unusable{errc::local_access};
  if (origin_of(local).region == nullptr) return {};
  if (!belongs_to(local, domain)) {
    return unusable.with_cause("the local memory is not registered in the peer object's domain");
  }
  if (is_write() || has(origin_of(local).region->allowed, access::read_target)) return {};
  return unusable.with_cause("the local region is no target for READs")
      .with_remedy("register it with access::read_target");
}

result<counted_ptr<checked_plan>> checked_plan::make(opcode kind, const page_plan& plan,
                                                     const protection_domain& domain) {
  const page_set own = pages_of(plan.local, plan.page_bytes);
  const page_set theirs = pages_of(plan.remote, plan.page_bytes);
  if (own.indices.size() != theirs.indices.size()) {
    return error{errc::length_mismatch}.with_cause("the plan has {} local pages and {} remote ones",
                                                   own.indices.size(), theirs.indices.size());
  }
  auto made = make_counted<checked_plan>(kind, plan.local.memory, plan.remote.memory);
  if (const result<void> usable = made->check_memory(domain); !usable) return usable.error();
  const result<std::uint32_t> own_highest = check_pages(own, made->local.size(), "local");
  if (!own_highest) return own_highest.error();
  const result<std::uint32_t> their_highest = check_pages(theirs, made->remote.size, "remote");
  if (!their_highest) return their_highest.error();
  const std::optional<std::uint32_t> repeated = made->is_write()
                                                    ? find_repeat(theirs.indices, *their_highest)
                                                    : find_repeat(own.indices, *own_highest);
  if (repeated) {
    return error{errc::invalid_argument}.with_cause(
        "the targets overlap: {} page {} is there twice", made->is_write() ? "remote" : "local",
        *repeated);
  }
  made->add_pages(own, theirs);
  return made;
}

void checked_plan::add_pages(const page_set& own, const page_set& theirs) {
  count_ = own.indices.size();
  page_bytes_ = own.page_bytes;
  bytes = count_ * page_bytes_;
  if (count_ == 0) return;
  // Copies, which the stores below can't be taken to change.
  const auto page_at = [bytes = page_bytes_, own, own_stride = stride_of(own), theirs,
                        their_stride = stride_of(theirs)](std::size_t place) {
    return range_pair{own.offset + (own.indices[place] * own_stride),
                      theirs.offset + (theirs.indices[place] * their_stride), bytes};
  };
  extents.resize(count_);
  range_pair* next = extents.data();
  range_pair run = page_at(0);
  for (std::size_t place = 1, count = count_; place < count; ++place) {
    const range_pair page = page_at(place);
    if (follows(run, page)) {
      run.length += page.length;
    } else {
      *next++ = std::exchange(run, page);
    }
  }
  *next++ = run;
  extents.resize(static_cast<std::size_t>(next - extents.data()));
}

result<counted_ptr<checked_plan>> checked_plan::make(opcode kind, const range_plan& plan,
                                                     const protection_domain& domain) {
  if (const result<void> few = check_count(plan.ranges.size()); !few) return few.error();
  auto made = make_counted<checked_plan>(kind, plan.local, plan.remote);
  if (const result<void> usable = made->check_memory(domain); !usable) return usable.error();
  made->count_ = plan.ranges.size();
  made->range_ends_.reserve(made->count_);
  for (const range_pair& each : plan.ranges) {
    result<void> inside = check_range({each.local_offset, each.length}, plan.local.size(), "local");
    if (inside)
      inside = check_range({each.remote_offset, each.length}, made->remote.size, "remote");
    if (!inside) return inside.error();
    made->range_ends_.push_back(made->bytes += each.length);
    if (each.length == 0) continue;
    if (made->extents.empty() || !follows(made->extents.back(), each)) {
      made->extents.push_back(each);
    } else {
      made->extents.back().length += each.length;
    }
  }
  const std::optional<std::uint64_t> shared = find_overlap(
      made->extents, made->is_write() ? &range_pair::remote_offset : &range_pair::local_offset);
  if (!shared) return made;
  return error{errc::invalid_argument}.with_cause("the targets overlap at {} offset {}",
                                                  made->is_write() ? "remote" : "local", *shared);
}

std::size_t checked_plan::place_of(std::uint64_t byte) const noexcept {
  if (page_bytes_ != 0) return byte / page_bytes_;
  return static_cast<std::size_t>(std::ranges::upper_bound(range_ends_, byte) -
                                  range_ends_.begin());
}

completed_pages checked_plan::all_but(std::span<const stretch> missing) const {
  std::vector<bool> is_complete(count_, true);
  for (const stretch& each : missing) {
    if (each.bytes == 0) continue;
    const auto first = static_cast<std::ptrdiff_t>(place_of(each.start));
    const auto last = static_cast<std::ptrdiff_t>(place_of(each.start + each.bytes - 1));
    std::fill(is_complete.begin() + first, is_complete.begin() + last + 1, false);
  }
  return {std::move(is_complete)};
}

}  // namespace adverb::detail::transfers
