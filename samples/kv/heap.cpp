#include "kv/heap.hpp"

#include <bit>

#include "kv/layout.hpp"

namespace kv {
namespace {

constexpr std::size_t boundary_bytes = 8;

std::uint32_t units_for(std::size_t bytes) noexcept {
  return static_cast<std::uint32_t>((bytes + boundary_bytes + unit_bytes - 1) / unit_bytes);
}

std::uint32_t list_for(std::uint32_t units) noexcept {
  const auto power = static_cast<std::uint32_t>(31 - std::countl_zero(units));
  return power == 0 ? 0 : (2 * power) + ((units >> (power - 1)) & 1U);
}

}  // namespace

heap::heap(std::span<std::byte> memory, std::uint64_t first_byte) noexcept
    : memory_(memory.data()) {
  // The first block is its own predecessor, and an empty block follows the last. Neither is marked
  // free while a block is being freed, so merging needs no bounds check.
  const auto first = static_cast<std::uint32_t>(first_byte / unit_bytes) + 1;
  const auto end = static_cast<std::uint32_t>(memory.size() / unit_bytes);
  boundary_of(first) = {0, 0, false};
  boundary_of(end) = {0, 0, false};
  enlist(first, end - first);
}

std::uint32_t heap::allocate(std::size_t bytes) noexcept {
  const std::uint32_t units = units_for(bytes);
  const std::uint32_t place = find(units);
  if (place == 0) return 0;
  delist(place);
  const std::uint32_t spare = boundary_of(place).units - units;
  resize(place, units);
  if (spare > 0) enlist(place + units, spare);
  return place;
}

void heap::free(std::uint32_t place) noexcept {
  std::uint32_t units = boundary_of(place).units;
  if (boundary_of(place + units).is_free) {
    delist(place + units);
    units += boundary_of(place + units).units;
  }
  if (const std::uint32_t before = boundary_of(place).previous_units;
      boundary_of(place - before).is_free) {
    place -= before;
    units += before;
    delist(place);
  }
  enlist(place, units);
}

bool heap::same_block(std::size_t left, std::size_t right) noexcept {
  return units_for(left) == units_for(right);
}

std::uint32_t heap::find(std::uint32_t units) const noexcept {
  const std::uint32_t own_list = list_for(units);
  std::uint32_t place = lists_[own_list];
  if (place != 0 && boundary_of(place).units >= units) return place;
  // Any block of a later list is large enough.
  if (const std::uint64_t later = lists_in_use_ >> (own_list + 1); later != 0) {
    return lists_[own_list + 1 + static_cast<std::uint32_t>(std::countr_zero(later))];
  }
  while (place != 0 && boundary_of(place).units < units) place = links_of(place).next;
  return place;
}

void heap::resize(std::uint32_t place, std::uint32_t units) const noexcept {
  boundary_of(place).units = units & 0x7fffffffU;
  boundary_of(place + units).previous_units = units;
}

void heap::enlist(std::uint32_t place, std::uint32_t units) noexcept {
  resize(place, units);
  boundary_of(place).is_free = true;
  const std::uint32_t list = list_for(units);
  links_of(place) = {0, lists_[list]};
  if (lists_[list] != 0) links_of(lists_[list]).previous = place;
  lists_[list] = place;
  lists_in_use_ |= std::uint64_t{1} << list;
}

void heap::delist(std::uint32_t place) noexcept {
  boundary_of(place).is_free = false;
  const std::uint32_t list = list_for(boundary_of(place).units);
  const links around = links_of(place);
  (around.previous != 0 ? links_of(around.previous).next : lists_[list]) = around.next;
  if (around.next != 0) links_of(around.next).previous = around.previous;
  if (lists_[list] == 0) lists_in_use_ &= ~(std::uint64_t{1} << list);
}

heap::boundary& heap::boundary_of(std::uint32_t place) const noexcept {
  static_assert(sizeof(boundary) == boundary_bytes);
  return *reinterpret_cast<boundary*>(memory_ + (place * unit_bytes) - boundary_bytes);
}

heap::links& heap::links_of(std::uint32_t place) const noexcept {
  return *reinterpret_cast<links*>(memory_ + (place * unit_bytes));
}

}  // namespace kv
