#pragma once

#include <adverb/runtime/detail/counted.hpp>
#include <adverb/runtime/detail/pinned.hpp>

#include <cstddef>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

namespace adverb::detail::builtin {

/// Memory that a reactor's connections need only while they are busy. It keeps the blocks that came
/// back last, up to a limit, and unmaps the others: the heap would leave them resident.
class block_cache final : public counted {
 public:
  static counted_ptr<block_cache> for_this_reactor();

  block_cache();
  ~block_cache() override;

  /// A block that holds what its last user left there. Throws `std::bad_alloc`.
  [[nodiscard]] std::byte* take(std::size_t size);
  void give_back(std::span<std::byte> block) noexcept;

 private:
  std::vector<std::span<std::byte>> spare_;  ///< Oldest first.
  std::size_t spare_bytes_ = 0;
};

/// An array from the reactor's `block_cache`. Its elements are not initialized.
template <class Element>
class borrowed_array : pinned {
  static_assert(std::is_trivially_copyable_v<Element>);

 public:
  explicit borrowed_array(std::size_t count)
      : bytes_(((count * sizeof(Element)) + page_bytes - 1) / page_bytes * page_bytes) {}
  ~borrowed_array() { give_back(); }

  /// Does nothing if it is borrowed already.
  void borrow() {
    if (start_ == nullptr) start_ = cache_->take(bytes_);
  }

  void give_back() noexcept {
    if (start_ != nullptr) cache_->give_back({std::exchange(start_, nullptr), bytes_});
  }

  /// Null unless it is borrowed.
  [[nodiscard]] Element* data() const noexcept { return reinterpret_cast<Element*>(start_); }

 private:
  static constexpr std::size_t page_bytes = 4096;

  std::byte* start_ = nullptr;
  std::size_t bytes_;
  counted_ptr<block_cache> cache_ = block_cache::for_this_reactor();
};

}  // namespace adverb::detail::builtin
