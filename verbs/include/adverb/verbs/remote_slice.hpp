#pragma once

#include <adverb/runtime/result.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>

namespace adverb {

/// Memory of a peer: an address, a length and a key. The peer makes it with
/// `queue_pair::describe`.
///
/// Its numbers may come from the peer, so bad bounds never assert. They make an invalid slice,
/// which is empty and fails every operation as `out_of_range`.
class remote_slice {
 public:
  /// On the wire: address (8 bytes), length (8) and key (4), each little-endian.
  static constexpr std::size_t wire_size = 20;

  remote_slice() noexcept = default;

  remote_slice(std::uint64_t address, std::uint64_t size, std::uint32_t key) noexcept
      : address_(address),
        size_(size),
        key_(key),
        valid_(size <= std::numeric_limits<std::uint64_t>::max() - address) {
    if (!valid_) size_ = 0;
  }

  /// Errors: length_mismatch, unless `wire` has `wire_size` bytes; out_of_range.
  static result<remote_slice> decode(std::span<const std::byte> wire);
  [[nodiscard]] std::array<std::byte, wire_size> encode() const noexcept;

  [[nodiscard]] std::uint64_t address() const noexcept { return address_; }
  [[nodiscard]] std::uint64_t size() const noexcept { return size_; }
  [[nodiscard]] std::uint32_t key() const noexcept { return key_; }
  [[nodiscard]] bool valid() const noexcept { return valid_; }

  [[nodiscard]] remote_slice slice(std::uint64_t offset, std::uint64_t length) const noexcept {
    if (valid_ && offset <= size_ && length <= size_ - offset) {
      return {address_ + offset, length, key_};
    }
    return {std::numeric_limits<std::uint64_t>::max(), 1, key_};
  }

  bool operator==(const remote_slice&) const = default;

 private:
  std::uint64_t address_ = 0;
  std::uint64_t size_ = 0;
  std::uint32_t key_ = 0;
  bool valid_ = true;
};

}  // namespace adverb
