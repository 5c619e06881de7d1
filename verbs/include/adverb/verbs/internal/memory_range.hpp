#pragma once

#include <adverb/runtime/file_descriptor.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/verbs/memory_source.hpp>

#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace adverb::detail {

/// All that it takes to register some memory, at any later time and on any thread.
struct memory_range {
  /// Errors: invalid_argument; out_of_resources.
  static result<memory_range> of(const memory_source& source);

  [[nodiscard]] std::span<std::byte> bytes() const noexcept {
    return {std::bit_cast<std::byte*>(address), size};
  }

  [[nodiscard]] bool holds(std::uint64_t start, std::uint64_t length) const noexcept {
    return start >= address && length <= size && start - address <= size - length;
  }

  /// The kernel refuses `IBV_ACCESS_MW_BIND` for a dma-buf, and takes it for a right to write.
  [[nodiscard]] bool takes_windows() const noexcept { return writable && !dma_buf; }

  /// It must hold that part.
  [[nodiscard]] memory_range part(std::uint64_t start, std::uint64_t length) const noexcept {
    memory_range cut = *this;
    cut.address = start;
    cut.size = length;
    cut.dma_buf_offset += start - address;
    return cut;
  }

  std::uint64_t address = 0;  ///< By which requests name it.
  std::uint64_t size = 0;
  bool cpu_accessible = true;
  bool writable = true;
  /// Only the host's own registration knows what is behind `address`.
  bool is_opaque = false;
  std::shared_ptr<const file_descriptor> dma_buf;
  std::uint64_t dma_buf_offset = 0;
};

}  // namespace adverb::detail
