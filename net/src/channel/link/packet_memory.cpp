#include "packet_memory.hpp"

#include <adverb/runtime/internal/out_of_memory.hpp>
#include <adverb/runtime/internal/rare_state.hpp>

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>

namespace adverb::detail {
namespace {

constexpr std::uint32_t base_buffers = (2 * data_packets) + control_packets;
constexpr std::uint64_t page_bytes = 4096;

constinit std::atomic<std::uint64_t> held_by_process = 0;

/// Registration counts whole pages.
constexpr std::uint64_t in_pages(std::uint64_t bytes) noexcept {
  return (bytes + page_bytes - 1) / page_bytes * page_bytes;
}

}  // namespace

packet_buffers::packet_buffers(packet_memory& owner, region memory, std::uint32_t packet_bytes,
                               size_class size) noexcept
    : owner_(owner), memory_(std::move(memory)), packet_bytes_(packet_bytes), size_(size) {
  owner_.held_ += in_pages(memory_.size());
  held_by_process += in_pages(memory_.size());
}

packet_buffers::~packet_buffers() {
  owner_.held_ -= in_pages(memory_.size());
  held_by_process -= in_pages(memory_.size());
}

// One page of the cap is left for where atomics and flushes land.
packet_memory::packet_memory(const queue_pair& connection, std::uint64_t buffer_bytes) noexcept
    : connection_(connection), cap_(buffer_bytes - page_bytes) {
  const auto bytes_at = [](size_class size) {
    return in_pages(std::uint64_t{base_buffers} * bytes_of(size)) + page_bytes;
  };
  while (bytes_at(0) + bytes_at(largest_size_ + 1) <= cap_) ++largest_size_;
}

result<void> packet_memory::allocate_base(std::uint32_t packet_bytes) {
  base_ = {};
  auto buffers = allocate(std::uint64_t{base_buffers} * packet_bytes, packet_bytes, 0);
  if (!buffers) return buffers.error();
  base_ = std::move(*buffers);
  return {};
}

result<counted_ptr<packet_buffers>> packet_memory::allocate(std::uint64_t bytes,
                                                            std::uint32_t packet_bytes,
                                                            size_class size) {
  result<region> memory = connection_.domain().allocate(bytes);
  if (!memory) return memory.error();
  return make_counted<packet_buffers>(*this, std::move(*memory), packet_bytes, size);
}

std::optional<counted_ptr<packet_buffers>> packet_memory::try_allocate(
    size_class size, std::uint32_t count) noexcept {
  const std::uint64_t bytes = std::uint64_t{count} * bytes_of(size);
  // Buffers of an earlier size count until they are gone, which is within a round of packets.
  if (held_ + in_pages(bytes) > cap_ || now() < next_try_) return std::nullopt;
  if (held_by_process + bytes <= process_budget(size)) {
    auto buffers = or_out_of_memory("", [&] { return allocate(bytes, bytes_of(size), size); });
    if (buffers) return std::move(*buffers);
  }
  note_rare_state("window kept small for lack of memory");
  next_try_ = now() + std::chrono::seconds{1};
  return std::nullopt;
}

std::uint64_t packet_memory::process_budget(size_class size) const noexcept {
  std::uint64_t budget = 512U << 20U;
  rlimit lockable{};
  if (connection_.transport() == transport::rdma && ::geteuid() != 0 &&
      ::getrlimit(RLIMIT_MEMLOCK, &lockable) == 0) {
    // The other half is left to new connections, and to the program's own regions.
    budget = std::min<std::uint64_t>(budget, lockable.rlim_cur / 2);
  }
  // A few deep windows must not keep all other channels at the smallest.
  constexpr size_class modest = 4;
  return size <= modest ? budget : budget / 2;
}

}  // namespace adverb::detail
