#pragma once

#include <adverb/runtime/result.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

namespace adverb::detail {

struct unmap {
  void operator()(std::byte* start) const noexcept;
  std::size_t size;
};

using mapping = std::unique_ptr<std::byte, unmap>;

/// At least `size` zeroed bytes, for a region to own.
result<mapping> map_memory(std::uint64_t size, std::optional<unsigned> numa_node);

}  // namespace adverb::detail
