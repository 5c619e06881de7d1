#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

namespace adverb {

namespace detail {
struct memory_range;
enum class memory_kind : std::uint8_t { host, read_only, device_pointer, dma_buf };
}  // namespace detail

/// Memory to register, and what kind it is. It owns nothing.
class memory_source {
 public:
  /// Ordinary, writable memory.
  template <std::convertible_to<std::span<std::byte>> Bytes>
  // NOLINTNEXTLINE(bugprone-forwarding-reference-overload): a source is no span.
  memory_source(Bytes&& bytes) noexcept
      : memory_source(detail::memory_kind::host, std::span<std::byte>(std::forward<Bytes>(bytes))) {
  }

  /// Memory that need not be writable, such as a mapped file. Nothing can be received or read into
  /// its region.
  static memory_source read_only(std::span<const std::byte> bytes) noexcept {
    return {detail::memory_kind::read_only, bytes};
  }

  /// Memory that the CPU must not touch, at an address that the kernel can pin for a NIC: GPU
  /// memory, for one, with a peer-memory driver loaded.
  static memory_source device_pointer(void* start, std::uint64_t size) noexcept {
    return {detail::memory_kind::device_pointer, {static_cast<std::byte*>(start), size}};
  }

  /// A part of a dma-buf, which the CPU must not touch either. Requests name its first byte by
  /// `address`, which must lie as far into a page as `offset` does. Registering duplicates
  /// `descriptor`.
  static memory_source dma_buf(int descriptor, std::uint64_t offset, std::uint64_t size,
                               std::uint64_t address) noexcept {
    memory_source made{detail::memory_kind::dma_buf, {}};
    made.descriptor_ = descriptor;
    made.address_ = address;
    made.size_ = size;
    made.offset_ = offset;
    return made;
  }

 private:
  friend detail::memory_range;

  memory_source(detail::memory_kind kind, std::span<const std::byte> bytes) noexcept
      : kind_(kind),
        address_(reinterpret_cast<std::uintptr_t>(bytes.data())),
        size_(bytes.size()) {}

  detail::memory_kind kind_;
  int descriptor_ = -1;
  std::uint64_t address_;
  std::uint64_t size_;
  std::uint64_t offset_ = 0;
};

}  // namespace adverb
