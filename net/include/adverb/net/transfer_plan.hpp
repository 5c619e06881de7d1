#pragma once

#include <adverb/verbs/flags.hpp>
#include <adverb/verbs/registered_slice.hpp>

#include <cstddef>
#include <cstdint>
#include <span>

// Descriptions of the data that a transfer moves. These types are views, and own no memory.

namespace adverb {

namespace detail {
struct segment_identity {
  std::uint64_t run = 0;
  std::uint64_t serial = 0;
  std::uint64_t size = 0;
  access allowed = access::local;
  bool cpu_accessible = true;
};
}  // namespace detail

/// A handle to a segment of a remote engine, from `transfer_peer::open`. It is valid until that
/// engine restarts, and works with every `transfer_peer` that is connected to the engine, on any
/// thread.
class remote_segment {
 public:
  remote_segment() noexcept = default;
  explicit remote_segment(const detail::segment_identity& identity) noexcept
      : identity_(identity) {}

  [[nodiscard]] std::uint64_t size() const noexcept { return identity_.size; }

  friend const detail::segment_identity& identity_of(const remote_segment& segment) noexcept {
    return segment.identity_;
  }

 private:
  detail::segment_identity identity_;
};

/// The maximum number of pages or ranges in a plan or a lease.
inline constexpr std::size_t max_plan_size = std::size_t{1} << 22U;

/// Pages of `memory`, selected by index. Page i starts at `offset + i * stride`.
template <class Memory>
struct page_list {
  Memory memory;
  std::span<const std::uint32_t> indices;
  std::uint64_t stride = 0;  ///< At least the page size. 0 means the page size.
  std::uint64_t offset = 0;
};

/// A transfer of equal-sized pages, which pairs the nth local page with the nth remote page.
struct page_plan {
  std::uint64_t page_bytes = 0;
  page_list<registered_slice> local;
  page_list<remote_segment> remote;
};

struct range_pair {
  std::uint64_t local_offset = 0;
  std::uint64_t remote_offset = 0;
  std::uint64_t length = 0;
};

/// A transfer of byte ranges, which may differ in length.
struct range_plan {
  registered_slice local;
  remote_segment remote;
  std::span<const range_pair> ranges;
};

/// The pages of a segment that a lease covers. Page i of layer l starts at `offset + l *
/// layer_stride + i * stride`.
struct page_set {
  std::uint64_t page_bytes = 0;
  std::span<const std::uint32_t> indices;
  std::uint64_t stride = 0;  ///< At least the page size. 0 means the page size.
  std::uint64_t offset = 0;
  /// For a pool that stores its layers one after another: the lease covers the same pages in each
  /// layer. No page may extend into the next layer.
  std::uint64_t layers = 1;
  std::uint64_t layer_stride = 0;
};

struct byte_range {
  std::uint64_t offset = 0;
  std::uint64_t length = 0;
};

}  // namespace adverb
