#include "checked_plan.hpp"

#include <adverb/verbs/internal/domain_use.hpp>

#include <algorithm>
#include <bit>
#include <optional>

#include "transfer/protocol/page_checks.hpp"

namespace adverb::detail::transfers {
namespace {

/// An index that is in the list twice. It keeps a bitmap of the indices, whose words lie in a hash
/// table, so its time and memory follow the list however large the pool is.
std::optional<std::uint32_t> find_repeat(std::span<const std::uint32_t> indices,
                                         std::uint32_t highest) {
  struct word {
    std::uint32_t number;
    std::uint32_t bits;  ///< 0 while its place is free.
  };
  const std::size_t most_words = std::min<std::size_t>(indices.size(), (highest / 32) + 1);
  const auto width = static_cast<unsigned>(std::bit_width(most_words)) + 1;
  std::vector<word> table(std::size_t{1} << width);
  const std::size_t mask = table.size() - 1;
  for (const std::uint32_t index : indices) {
    const std::uint32_t number = index / 32;
    std::size_t place = (number * 0x9e37'79b9U) >> (32 - width);
    while (table[place].number != number && table[place].bits != 0) place = (place + 1) & mask;
    const std::uint32_t bit = 1U << (index % 32);
    if ((table[place].bits & bit) != 0) return index;
    table[place] = {number, table[place].bits | bit};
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
  const std::uint64_t own_stride = stride_of(own);
  const std::uint64_t their_stride = stride_of(theirs);
  const bool may_merge = own_stride == page_bytes_ && their_stride == page_bytes_;
  const std::span<const std::uint32_t> own_indices = own.indices;
  const std::span<const std::uint32_t> their_indices = theirs.indices;
  const range_pair base{own.offset, theirs.offset, page_bytes_};
  std::vector<range_pair> merged;
  merged.reserve(count_);
  for (std::size_t first = 0, end = 0; first < own_indices.size(); first = end) {
    const std::uint64_t own_first = own_indices[first];
    const std::uint64_t their_first = their_indices[first];
    end = first + 1;
    while (end < own_indices.size() && own_indices[end] == own_first + (end - first) &&
           their_indices[end] == their_first + (end - first) && may_merge) {
      ++end;
    }
    merged.push_back({base.local_offset + (own_first * own_stride),
                      base.remote_offset + (their_first * their_stride),
                      base.length * (end - first)});
  }
  extents = std::move(merged);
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
