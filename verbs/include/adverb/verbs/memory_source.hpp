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

/// Describes memory to register: its location and its kind. It does not own the memory.
class memory_source {
 public:
  /// Ordinary, writable memory.
  template <std::convertible_to<std::span<std::byte>> Bytes>
  // NOLINTNEXTLINE(bugprone-forwarding-reference-overload): a memory_source is not a span.
  memory_source(Bytes&& bytes) noexcept
      : memory_source(detail::memory_kind::host, std::span<std::byte>(std::forward<Bytes>(bytes))) {
  }

  /// Memory that may be read-only, such as a mapped file. Its region can't be the destination of a
  /// receive or a READ.
  static memory_source read_only(std::span<const std::byte> bytes) noexcept {
    return {detail::memory_kind::read_only, bytes};
  }

  /// Memory that the CPU must not access, at an address that the kernel can pin for a NIC. An
  /// example is GPU memory, when a peer-memory driver is loaded.
  static memory_source device_pointer(void* start, std::uint64_t size) noexcept {
    return {detail::memory_kind::device_pointer, {static_cast<std::byte*>(start), size}};
  }

  /// `size` bytes of a dma-buf, starting at `offset`. The CPU must not access this memory.
  /// `address` is the iova: the address by which work requests refer to the first byte. It must
  /// have the same offset within a page as `offset`. Registration duplicates `descriptor`.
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
