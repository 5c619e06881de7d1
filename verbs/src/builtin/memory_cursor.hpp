#pragma once

#include <infiniband/verbs.h>
#include <sys/uio.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "device_access.hpp"
#include "key_table.hpp"

namespace adverb::detail::builtin {

/// A position in a scatter/gather list, which must stay in place while the cursor is in use.
///
/// A region can go between two turns of the reactor, so ask `accessible` under each pin of the key
/// table before touching the memory.
class memory_cursor {
 public:
  /// In place of rights: the memory is the device's own, and has no key.
  static constexpr unsigned own_memory = 1U << 31U;

  memory_cursor() noexcept = default;

  /// Covers the first `length` bytes of `list`, whose keys must give these `IBV_ACCESS` rights.
  memory_cursor(std::span<const ibv_sge> list, std::uint32_t length, unsigned rights) noexcept
      : list_(list), remaining_(length), rights_(rights) {}

  [[nodiscard]] std::uint32_t remaining() const noexcept { return remaining_; }

  [[nodiscard, gnu::always_inline]] bool accessible(const key_table& keys) const noexcept {
    if (rights_ == own_memory || remaining_ == 0) return true;
    return list_.size() == 1 ? keys.allows(list_.front(), rights_)
                             : allows_all(keys, list_, rights_);
  }

  /// Calls `copy`, which reads or writes this memory.
  template <class Copy>
  auto touch(Copy copy) const {
    constexpr unsigned remote = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
    [[maybe_unused]] const device_access marked{(rights_ & remote) != 0};
    return copy();
  }

  /// Calls `visit` with each stretch of the next `count` bytes, and moves past them.
  template <class Visit>
  void consume(std::size_t count, Visit visit) noexcept {
    remaining_ -= static_cast<std::uint32_t>(count);
    while (count > 0) {
      const ibv_sge& element = list_.front();
      const std::size_t length = std::min<std::size_t>(count, element.length - offset_);
      const std::span stretch{std::bit_cast<std::byte*>(element.addr + offset_), length};
      if (length > 0) touch([&] { visit(stretch); });
      count -= length;
      offset_ += static_cast<std::uint32_t>(length);
      if (offset_ == element.length) {
        list_ = list_.subspan(1);
        offset_ = 0;
      }
    }
  }

  void skip(std::size_t count) noexcept {
    consume(count, [](std::span<std::byte> /*stretch*/) {});
  }

  void fill_from(std::span<const std::byte> bytes) noexcept {
    if (is_one_stretch(bytes.size())) {
      remaining_ = 0;
      return touch([&] { std::memcpy(next_byte(), bytes.data(), bytes.size()); });
    }
    scatter(bytes);
  }

  [[gnu::always_inline]] void copy_rest_to(std::byte* next) const noexcept {
    if (is_one_stretch(remaining_))
      return touch([&] { std::memcpy(next, next_byte(), remaining_); });
    memory_cursor{*this}.gather(next);
  }

  /// Writes up to `limit` of the remaining bytes as vectors, and returns the end of those.
  iovec* describe(iovec* next, std::uint32_t limit) const noexcept {
    memory_cursor{*this}.consume(
        std::min(remaining_, limit),
        [&next](std::span<std::byte> stretch) { *next++ = {stretch.data(), stretch.size()}; });
    return next;
  }

 private:
  [[gnu::noinline]] static bool allows_all(const key_table& keys, std::span<const ibv_sge> list,
                                           unsigned rights) noexcept {
    return std::ranges::all_of(list, [&](const ibv_sge& element) {
      return element.length == 0 || keys.allows(element, rights);
    });
  }

  [[gnu::noinline]] void scatter(std::span<const std::byte> bytes) noexcept {
    consume(bytes.size(), [&bytes](std::span<std::byte> stretch) {
      std::memcpy(stretch.data(), bytes.data(), stretch.size());
      bytes = bytes.subspan(stretch.size());
    });
  }

  [[gnu::noinline]] void gather(std::byte* next) noexcept {
    consume(remaining_, [&next](std::span<std::byte> stretch) {
      std::memcpy(next, stretch.data(), stretch.size());
      next += stretch.size();
    });
  }

  /// Whether `count` bytes are all the rest, and lie in one element, as they mostly do.
  [[nodiscard]] bool is_one_stretch(std::size_t count) const noexcept {
    return count == remaining_ && count > 0 && list_.size() == 1;
  }
  [[nodiscard]] std::byte* next_byte() const noexcept {
    return std::bit_cast<std::byte*>(list_.front().addr + offset_);
  }

  std::span<const ibv_sge> list_;
  std::uint32_t offset_ = 0;
  std::uint32_t remaining_ = 0;
  unsigned rights_ = own_memory;
};

/// An element for memory of the device's own.
inline ibv_sge element_for(std::span<std::byte> bytes) noexcept {
  return {reinterpret_cast<std::uintptr_t>(bytes.data()), static_cast<std::uint32_t>(bytes.size()),
          0};
}

inline std::uint64_t length_of(std::span<const ibv_sge> list) noexcept {
  std::uint64_t total = 0;
  for (const ibv_sge& element : list) total += element.length;
  return total;
}

}  // namespace adverb::detail::builtin
