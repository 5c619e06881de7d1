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

/// A view of registered memory, which regions and pool buffers convert to. Like a `std::span`, it
/// is trivially copyable, and must not be used once what it views is gone.
class registered_slice {
 public:
  /// An empty slice, which every connection takes.
  registered_slice() noexcept = default;
  registered_slice(std::span<std::byte> bytes, detail::slice_origin origin) noexcept
      : data_(bytes.data()), size_(bytes.size()), origin_(origin) {}

  /// Only for reading if the region is read-only, and only addresses unless `cpu_accessible()`.
  [[nodiscard]] std::span<std::byte> bytes() const noexcept { return {data_, size_}; }
  /// False for a `memory_source::device_pointer` or `dma_buf`.
  [[nodiscard]] bool cpu_accessible() const noexcept {
    return origin_.region == nullptr || origin_.region->cpu_accessible;
  }
  [[nodiscard]] std::uint64_t size() const noexcept { return size_; }
  [[nodiscard]] std::uint64_t address() const noexcept {
    return reinterpret_cast<std::uintptr_t>(data_);
  }

  /// A part of it, which must lie within it.
  [[nodiscard]] registered_slice slice(std::uint64_t offset, std::uint64_t length) const noexcept {
    detail::expects(offset <= size() && length <= size() - offset,
                    "a slice must lie within the memory that it is cut from");
    // As a number, since a dma-buf may start at address 0.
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
/// For calls that take any memory.
inline registered_slice unregistered(std::span<std::byte> bytes) noexcept {
  return {bytes, {nullptr, nullptr}};
}

inline bool is_writable(const registered_slice& slice) noexcept {
  return origin_of(slice).region == nullptr || origin_of(slice).region->writable;
}

/// A slice, region or pool buffer, for an overload that must leave every span to another.
template <class Memory>
concept registered_memory = std::convertible_to<Memory, registered_slice> &&
                            !std::convertible_to<Memory, std::span<std::byte>> &&
                            !std::convertible_to<Memory, std::span<const std::byte>>;
}  // namespace detail

/// The local side of an operation: one slice, region or pool buffer, or a scatter/gather list,
/// which is any contiguous range of slices.
template <class Memory>
concept local_memory = std::convertible_to<const Memory&, registered_slice> ||
                       std::convertible_to<const Memory&, std::span<const registered_slice>>;

}  // namespace adverb
