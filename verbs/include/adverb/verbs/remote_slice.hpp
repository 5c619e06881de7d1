#pragma once

#include <adverb/runtime/result.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>

namespace adverb {

/// A range of a peer's memory: an address, a length and an rkey. The peer creates it with
/// `queue_pair::describe`.
///
/// Because the values may come from the peer, bad bounds never trigger an assertion. They produce
/// an invalid slice instead, which is empty and makes every operation fail with `out_of_range`.
class remote_slice {
 public:
  /// The size of the encoding: address (8 bytes), length (8) and rkey (4), each little-endian.
  static constexpr std::size_t wire_size = 20;

  remote_slice() noexcept = default;

  remote_slice(std::uint64_t address, std::uint64_t size, std::uint32_t key) noexcept
      : address_(address),
        size_(size),
        key_(key),
        valid_(size <= std::numeric_limits<std::uint64_t>::max() - address) {
    if (!valid_) size_ = 0;
  }

  /// Parses the output of `encode`.
  /// Errors: length_mismatch, if `wire` is not `wire_size` bytes long; out_of_range.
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
