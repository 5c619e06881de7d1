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

/// Allocates uninitialized bytes from the pool that recycles coroutine frames.
inline heap_bytes allocate_bytes(std::size_t size) {
  size = std::max<std::size_t>(size, 1);
  return {static_cast<std::byte*>(pooled_frame::operator new(size)), {size}};
}

}  // namespace detail

/// A message that a channel received, or an RPC handler's reply. It owns its bytes, so keeping a
/// message never stalls the channel. The bytes have no guaranteed alignment.
///
/// Use a message only on the thread of the channel's reactor. It may outlive both the channel and
/// the reactor.
class message {
 public:
  /// Creates a message, such as a reply, by copying. The memory of small messages is recycled, so
  /// in steady state they cause no heap allocation.
  static message copy_of(std::span<const std::span<const std::byte>> parts);
  static message copy_of(std::span<const std::byte> bytes) {
    detail::heap_bytes copy = detail::allocate_bytes(bytes.size());
    std::copy_n(bytes.data(), bytes.size(), copy.get());
    return {std::move(copy), bytes.size()};
  }
  static message copy_of(std::string_view text) { return copy_of(std::as_bytes(std::span{text})); }
  /// Creates a message to be filled in place through `writable_bytes`. Write every byte that will
  /// be sent: the memory is not cleared, and may hold parts of earlier messages.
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

  /// Drops the first `count` bytes, such as a header. `count` must not exceed `size()`.
  void remove_prefix(std::size_t count) noexcept {
    detail::expects(count <= size(), "a prefix must lie within its message");
    bytes_ = bytes_.subspan(count);
  }

  /// Drops the last `count` bytes, such as unused space in a reply. `count` must not exceed
  /// `size()`.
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
