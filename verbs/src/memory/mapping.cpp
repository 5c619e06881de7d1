#include "mapping.hpp"

#include <adverb/runtime/internal/shortage.hpp>

#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <limits>

namespace adverb::detail {
namespace {

constexpr std::uint64_t huge_page_bytes = 2U << 20U;

constexpr std::uint64_t in_huge_pages(std::uint64_t bytes) noexcept {
  return (bytes + huge_page_bytes - 1) / huge_page_bytes * huge_page_bytes;
}

result<mapping> map_pages(std::uint64_t size) {
  void* const start =
      ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return shortage::from_mmap(errno, "allocate", size);
  return mapping{static_cast<std::byte*>(start), {size}};
}

/// A NIC translates a whole region with one page size, so a single small page at either end would
/// cost it all the huge ones.
result<mapping> map_huge_pages(std::uint64_t size) {
  // Too much for any system, and safe to round.
  size = in_huge_pages(std::min(size, std::numeric_limits<std::uint64_t>::max() / 2));
  result<mapping> wider = map_pages(size + huge_page_bytes);
  if (!wider) return wider;
  std::byte* const start = wider->release();
  const auto address = reinterpret_cast<std::uintptr_t>(start);
  const std::uint64_t head = in_huge_pages(address) - address;
  if (head > 0) ::munmap(start, head);
  ::munmap(start + head + size, huge_page_bytes - head);
  ::madvise(start + head, size, MADV_HUGEPAGE);
  return mapping{start + head, {size}};
}

result<void> prefer_node(const mapping& memory, unsigned node) {
  constexpr unsigned word_bits = std::numeric_limits<std::uint64_t>::digits;
  std::array<std::uint64_t, 16> nodes{};
  const std::size_t node_count = nodes.size() * word_bits;
  if (node < node_count) {
    nodes[node / word_bits] = std::uint64_t{1} << (node % word_bits);
    const auto status = ::syscall(SYS_mbind, memory.get(), memory.get_deleter().size,
                                  MPOL_PREFERRED, nodes.data(), node_count + 1, 0);
    // A container may forbid the call, and a kernel without NUMA lacks it.
    if (status == 0 || errno != EINVAL) return {};
  }
  return error{errc::invalid_argument, "allocate"}.with_cause(
      "this process can have no memory on NUMA node {}", node);
}

}  // namespace

void unmap::operator()(std::byte* start) const noexcept { ::munmap(start, size); }

result<mapping> map_memory(std::uint64_t size, std::optional<unsigned> numa_node) {
  if (size == 0) {
    return error{errc::invalid_argument, "register memory"}.with_cause("a region can't be empty");
  }
  result<mapping> memory = size < huge_page_bytes ? map_pages(size) : map_huge_pages(size);
  if (!memory) return memory.error().with_cause("{} bytes", size);
  if (!numa_node) return memory;
  if (const result<void> placed = prefer_node(*memory, *numa_node); !placed) return placed.error();
  return memory;
}

}  // namespace adverb::detail
