#pragma once

#include <adverb/runtime/detail/expects.hpp>
#include <adverb/verbs/detail/region_keys.hpp>

#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>

namespace adverb {

namespace detail {

struct pool_cell;

struct slice_origin {
  constexpr slice_origin(const region_keys* its_region, pool_cell* its_cell) noexcept
      : region(its_region), cell(its_cell) {}

  const region_keys* region;  ///< Null for memory that is not registered.
  pool_cell* cell;            ///< Null unless the memory is a pool buffer.
};

}  // namespace detail

/// A view of registered memory, similar to an SGE. Regions and pool buffers convert to it
/// implicitly. Like a `std::span`, it is trivially copyable, and must not be used after its region
/// or pool buffer is destroyed.
class registered_slice {
 public:
  /// An empty slice, which is valid on every connection.
  registered_slice() noexcept = default;
  registered_slice(std::span<std::byte> bytes, detail::slice_origin origin) noexcept
      : data_(bytes.data()), size_(bytes.size()), origin_(origin) {}

  /// The memory of the slice. Do not write to it if the region is read-only, and do not access it
  /// at all unless `cpu_accessible()` is true.
  [[nodiscard]] std::span<std::byte> bytes() const noexcept { return {data_, size_}; }
  /// False for a `memory_source::device_pointer` or `dma_buf`.
  [[nodiscard]] bool cpu_accessible() const noexcept {
    return origin_.region == nullptr || origin_.region->cpu_accessible;
  }
  [[nodiscard]] std::uint64_t size() const noexcept { return size_; }
  [[nodiscard]] std::uint64_t address() const noexcept {
    return reinterpret_cast<std::uintptr_t>(data_);
  }

  /// Returns a sub-slice. The range must lie within this slice, or the program aborts.
  [[nodiscard]] registered_slice slice(std::uint64_t offset, std::uint64_t length) const noexcept {
    detail::expects(offset <= size() && length <= size() - offset,
                    "a slice must lie within the memory that it is cut from");
    // Integer arithmetic, because a dma-buf may start at address 0, which is a null pointer.
    return {{std::bit_cast<std::byte*>(address() + offset), length}, origin_};
  }

  friend detail::slice_origin origin_of(const registered_slice& slice) noexcept {
    return slice.origin_;
  }

 private:
  // Not a std::span, which g++ 12 copies through the stack.
  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
  detail::slice_origin origin_{nullptr, nullptr};
};

namespace detail {
/// Wraps unregistered memory, for calls that accept any memory.
inline registered_slice unregistered(std::span<std::byte> bytes) noexcept {
  return {bytes, {nullptr, nullptr}};
}

inline bool is_writable(const registered_slice& slice) noexcept {
  return origin_of(slice).region == nullptr || origin_of(slice).region->writable;
}

/// A slice, region or pool buffer. Types that convert to a span are excluded, so that they select
/// the span overload instead.
template <class Memory>
concept registered_memory = std::convertible_to<Memory, registered_slice> &&
                            !std::convertible_to<Memory, std::span<std::byte>> &&
                            !std::convertible_to<Memory, std::span<const std::byte>>;
}  // namespace detail

/// The local memory of an operation. It is either one slice, region or pool buffer, or a
/// scatter/gather list, which is any contiguous range of slices.
template <class Memory>
concept local_memory = std::convertible_to<const Memory&, registered_slice> ||
                       std::convertible_to<const Memory&, std::span<const registered_slice>>;

}  // namespace adverb
