#pragma once

#include <adverb/runtime/detail/expects.hpp>
#include <adverb/runtime/detail/frame_pool.hpp>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

namespace adverb {

namespace detail {

struct release_bytes {
  void operator()(std::byte* start) const noexcept { pooled_frame::operator delete(start, size); }
  std::size_t size;
};
using heap_bytes = std::unique_ptr<std::byte, release_bytes>;

/// The bytes are not cleared, and small blocks are recycled as coroutine frames are.
inline heap_bytes allocate_bytes(std::size_t size) {
  size = std::max<std::size_t>(size, 1);
  return {static_cast<std::byte*>(pooled_frame::operator new(size)), {size}};
}

}  // namespace detail

/// A message that a channel received, or a handler's reply. It owns its bytes, so keeping it never
/// holds the channel up.
///
/// It belongs to the channel's reactor, and may outlive both. Its bytes have no alignment.
class message {
 public:
  /// For a reply. Small copies are recycled, and allocate nothing in steady state.
  static message copy_of(std::span<const std::span<const std::byte>> parts);
  static message copy_of(std::span<const std::byte> bytes) {
    detail::heap_bytes copy = detail::allocate_bytes(bytes.size());
    std::copy_n(bytes.data(), bytes.size(), copy.get());
    return {std::move(copy), bytes.size()};
  }
  static message copy_of(std::string_view text) { return copy_of(std::as_bytes(std::span{text})); }
  /// For a reply that is built in place, through `writable_bytes`. Write all that is to be sent:
  /// the bytes are not cleared, and may hold parts of earlier messages.
  static message uninitialized(std::size_t size) { return {detail::allocate_bytes(size), size}; }

  message() noexcept = default;
  message(detail::heap_bytes copy, std::size_t size) noexcept
      : bytes_(copy.get(), size), copy_(std::move(copy)) {}

  [[nodiscard]] std::span<const std::byte> bytes() const noexcept {
    return copy_ ? bytes_ : std::span<const std::byte>{};
  }

  [[nodiscard]] std::span<std::byte> writable_bytes() noexcept {
    return copy_ ? bytes_ : std::span<std::byte>{};
  }

  [[nodiscard]] std::string_view text() const noexcept {
    return {reinterpret_cast<const char*>(bytes().data()), size()};
  }

  [[nodiscard]] std::size_t size() const noexcept { return bytes().size(); }

  /// Leaves out a header, which must not be longer than the message.
  void remove_prefix(std::size_t count) noexcept {
    detail::expects(count <= size(), "a prefix must lie within its message");
    bytes_ = bytes_.subspan(count);
  }

  /// Leaves out the end, such as room that a reply did not need.
  void remove_suffix(std::size_t count) noexcept {
    detail::expects(count <= size(), "a suffix must lie within its message");
    bytes_ = bytes_.first(size() - count);
  }

 private:
  std::span<std::byte> bytes_;
  detail::heap_bytes copy_;
};

inline message message::copy_of(std::span<const std::span<const std::byte>> parts) {
  std::size_t size = 0;
  for (const std::span<const std::byte> part : parts) size += part.size();
  detail::heap_bytes copy = detail::allocate_bytes(size);
  std::byte* next = copy.get();
  for (const std::span<const std::byte> part : parts)
    next = std::copy_n(part.data(), part.size(), next);
  return {std::move(copy), size};
}

}  // namespace adverb
