#pragma once

#include <adverb/net/message.hpp>

#include <algorithm>
#include <cstddef>
#include <new>
#include <optional>
#include <span>

namespace adverb::detail {

/// A message that is arriving in parts: in the receiver's own memory if it can, else on the heap.
class assembly {
 public:
  /// Gives nothing if the heap has no room.
  static std::optional<assembly> begin(std::size_t size, std::span<std::byte> preferred) noexcept {
    assembly made{preferred.data(), size};
    if (size > preferred.size() && !made.move_to_heap()) return std::nullopt;
    return made;
  }

  [[nodiscard]] std::span<const std::byte> bytes() const noexcept { return {start_, size_}; }
  [[nodiscard]] std::size_t missing() const noexcept { return size_ - filled_; }
  [[nodiscard]] bool on_heap() const noexcept { return heap_ != nullptr; }

  void append(std::span<const std::byte> part) noexcept {
    std::copy_n(part.data(), part.size(), start_ + filled_);
    filled_ += part.size();
  }

  /// For bytes that a READ put in place.
  void set_complete() noexcept { filled_ = size_; }

  /// Lets go of the receiver's memory. Says whether the heap had room.
  [[nodiscard]] bool move_to_heap() noexcept {
    if (on_heap()) return true;
    try {
      heap_ = allocate_bytes(size_);
    } catch (const std::bad_alloc&) {
      // The peer chose the size, so running out must not end the program.
      return false;
    }
    std::copy_n(start_, filled_, heap_.get());
    start_ = heap_.get();
    return true;
  }

  [[nodiscard]] message release() noexcept { return {std::move(heap_), size_}; }

 private:
  assembly(std::byte* start, std::size_t size) noexcept : start_(start), size_(size) {}

  heap_bytes heap_;
  std::byte* start_;
  std::size_t size_;
  std::size_t filled_ = 0;
};

}  // namespace adverb::detail
