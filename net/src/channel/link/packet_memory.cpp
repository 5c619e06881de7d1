#include "packet_memory.hpp"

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

class budget_charge : pinned {
 public:
  budget_charge(std::shared_ptr<std::atomic<std::uint64_t>> held_by_channel,
                std::uint64_t bytes) noexcept
      : held_by_channel_(std::move(held_by_channel)), bytes_(bytes) {
    *held_by_channel_ += bytes_;
    held_by_process += bytes_;
  }

  ~budget_charge() {
    *held_by_channel_ -= bytes_;
    held_by_process -= bytes_;
  }

 private:
  std::shared_ptr<std::atomic<std::uint64_t>> held_by_channel_;
  std::uint64_t bytes_;
};

}  // namespace

packet_buffers::packet_buffers(packet_memory& owner, std::uint32_t count,
                               std::uint32_t packet_bytes, size_class size)
    : owner_(owner),
      bytes_(std::uint64_t{count} * packet_bytes),
      packet_bytes_(packet_bytes),
      size_(size),
      charge_(std::make_shared<budget_charge>(owner.held_, in_pages(bytes_))) {}

packet_buffers::~packet_buffers() {
  if (memory_) owner_.source_.dispose(std::move(*memory_), std::move(charge_));
}

// One page of the cap is left for where atomics and flushes land.
packet_memory::packet_memory(const queue_pair& connection, const connection_memory& source,
                             std::uint64_t buffer_bytes) noexcept
    : connection_(connection), source_(source), cap_(buffer_bytes - page_bytes) {
  const auto bytes_at = [](size_class size) {
    return in_pages(std::uint64_t{base_buffers} * bytes_of(size)) + page_bytes;
  };
  while (bytes_at(0) + bytes_at(largest_size_ + 1) <= cap_) ++largest_size_;
}

task<result<void>> packet_memory::allocate_base(std::uint32_t packet_bytes) {
  if (packet_bytes == base_packet_bytes_) co_return {};
  if (!held_) held_ = std::make_shared<std::atomic<std::uint64_t>>();
  base_ = make_counted<packet_buffers>(*this, base_buffers, packet_bytes, size_class{0});
  auto allocating = source_.run(
      [this, bytes = base_->bytes()] { return source_.allocate(bytes, access::local); });
  result<region> made = co_await allocating;
  if (!made) co_return made.error();
  base_->set_memory(std::move(*made));
  base_packet_bytes_ = packet_bytes;
  co_return {};
}

std::optional<counted_ptr<packet_buffers>> packet_memory::try_reserve(size_class size,
                                                                      std::uint32_t count) noexcept
    try {
  const std::uint64_t bytes = std::uint64_t{count} * bytes_of(size);
  // Buffers of an earlier size count until they have been deregistered.
  if (*held_ + in_pages(bytes) > cap_ || now() < next_try_) return std::nullopt;
  if (held_by_process + bytes <= process_budget(size)) {
    return make_counted<packet_buffers>(*this, count, bytes_of(size), size);
  }
  back_off();
  return std::nullopt;
} catch (const std::bad_alloc&) {
  back_off();
  return std::nullopt;
}

void packet_memory::back_off() noexcept {
  note_rare_state("window kept small for lack of memory");
  next_try_ = now() + std::chrono::seconds{1};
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

void buffer_growth::request(size_class size) noexcept {
  if (reserved_) return;
  reserved_ = memory_.try_reserve(size, count_);
  if (!reserved_) return;
  allocation_.start(memory_.source_, (*reserved_)->bytes(), access::local, (*reserved_)->charge());
}

void buffer_growth::on_allocated(result<region>& made) noexcept {
  const counted_ptr<packet_buffers> larger = *std::exchange(reserved_, std::nullopt);
  if (!made) return memory_.back_off();
  larger->set_memory(std::move(*made));
  on_grown_(larger);
}

}  // namespace adverb::detail
