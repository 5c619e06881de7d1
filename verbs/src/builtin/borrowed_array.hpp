#pragma once

#include <adverb/runtime/detail/frame_pool.hpp>
#include <adverb/runtime/detail/pinned.hpp>

#include <cstddef>
#include <type_traits>
#include <utility>

namespace adverb::detail::builtin {

/// An array that a connection needs only while it is busy, from the blocks that its reactor
/// recycles. Its elements are not initialized.
template <class Element>
class borrowed_array : pinned {
  static_assert(std::is_trivially_copyable_v<Element>);

 public:
  explicit borrowed_array(std::size_t count) noexcept : bytes_(count * sizeof(Element)) {}
  ~borrowed_array() { give_back(); }

  /// Does nothing if it is borrowed already.
  void borrow() {
    if (start_ == nullptr) start_ = static_cast<Element*>(pooled_frame::operator new(bytes_));
  }

  void give_back() noexcept {
    if (start_ != nullptr) pooled_frame::operator delete(std::exchange(start_, nullptr), bytes_);
  }

  /// Null unless it is borrowed.
  [[nodiscard]] Element* data() const noexcept { return start_; }

 private:
  Element* start_ = nullptr;
  std::size_t bytes_;
};

}  // namespace adverb::detail::builtin
