#pragma once

#include "channel/message/memory_budget.hpp"

#include <adverb/net/message.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <new>
#include <optional>
#include <span>

namespace adverb::detail {

/// The first bytes of a message, padded with zeros.
using message_head = std::array<std::byte, 8>;

/// A message that is arriving in parts. It is assembled in the memory that the receive supplied if
/// possible, and otherwise on the heap.
class assembly {
 public:
  /// Uses `preferred` if it is large enough. Returns `nullopt` if the heap allocation fails.
  static std::optional<assembly> begin(std::size_t size, std::span<std::byte> preferred) noexcept {
    assembly made{preferred.data(), size};
    if (size > preferred.size() && !made.allocate()) return std::nullopt;
    return made;
  }
  /// Begins an assembly that keeps only the `message_head`, and discards the other bytes.
  static assembly begin_discarding(std::size_t size) noexcept {
    assembly made{nullptr, size};
    made.is_discarding_ = true;
    return made;
  }

  [[nodiscard]] std::span<const std::byte> bytes() const noexcept { return {start_, size_}; }
  [[nodiscard]] std::size_t missing() const noexcept { return size_ - filled_; }
  [[nodiscard]] bool on_heap() const noexcept { return heap_ != nullptr; }
  [[nodiscard]] bool is_discarding() const noexcept { return is_discarding_; }
  [[nodiscard]] const message_head& head() const noexcept { return head_; }

  void append(std::span<const std::byte> part) noexcept {
    if (!is_discarding()) {
      std::copy_n(part.data(), part.size(), start_ + filled_);
    } else if (filled_ < head_.size()) {
      std::copy_n(part.data(), std::min(part.size(), head_.size() - filled_), &head_[filled_]);
    }
    filled_ += part.size();
  }

  /// Marks the message as complete after a READ has written its bytes.
  void set_complete() noexcept { filled_ = size_; }

  /// Moves the message out of the receive's memory, if it is there. Returns false if the heap
  /// allocation fails.
  [[nodiscard]] bool move_to_heap() noexcept { return on_heap() || is_discarding() || allocate(); }

  [[nodiscard]] message release() noexcept { return {std::move(heap_), size_}; }

  memory_charge charge;

 private:
  assembly(std::byte* start, std::size_t size) noexcept : start_(start), size_(size) {}

  [[nodiscard]] bool allocate() noexcept {
    try {
      heap_ = allocate_bytes(size_);
    } catch (const std::bad_alloc&) {
      // The peer chose the size, so a failed allocation must not end the program.
      return false;
    }
    std::copy_n(start_, filled_, heap_.get());
    start_ = heap_.get();
    return true;
  }

  heap_bytes heap_;
  std::byte* start_;
  std::size_t size_;
  std::size_t filled_ = 0;
  bool is_discarding_ = false;
  message_head head_{};
};

}  // namespace adverb::detail
