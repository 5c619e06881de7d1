#include "block_cache.hpp"

#include <adverb/runtime/internal/virtual_time.hpp>

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>
#include <new>
#include <utility>

namespace adverb::detail {
namespace {

constexpr std::align_val_t block_alignment{64};
/// Each class is this much over a round size, since a round payload comes with a header.
constexpr std::size_t header_room_bytes = 512;
/// Smaller blocks come from the heap, since a process may have only about 65,000 mappings.
constexpr std::size_t smallest_mapped_bytes = std::size_t{128} << 10U;
constexpr std::size_t huge_page_bytes = std::size_t{2} << 20U;
/// Unmapping takes time for each page, so a reactor does only this much of it in one turn.
constexpr std::size_t unmap_step_bytes = 2 * huge_page_bytes;

struct block_class {
  std::size_t index;
  std::size_t bytes;
};

constexpr block_class block_class_of(std::size_t bytes) noexcept {
  const std::size_t last = std::max(bytes - header_room_bytes, block_cache::smallest_bytes) - 1;
  const auto shift = static_cast<std::size_t>(std::countr_zero(std::bit_floor(last))) - 3;
  const std::size_t eighths = (last >> shift) + 1;
  return {((shift - 9) * 8) + eighths - 16, (eighths << shift) + header_room_bytes};
}

static_assert(block_class_of(block_cache::smallest_bytes).index == 0);
static_assert(block_class_of((1U << 20U) + 100).bytes == (1U << 20U) + header_room_bytes);

std::byte* map_pages(std::size_t bytes) {
  void* const start =
      ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc{};
  return static_cast<std::byte*>(start);
}

/// Huge pages need an aligned address, so this maps more and cuts off both ends.
void* map_huge_pages(std::size_t bytes) {
  const auto page_bytes = static_cast<std::size_t>(::getpagesize());
  bytes = (bytes + page_bytes - 1) / page_bytes * page_bytes;
  std::byte* const mapped = map_pages(bytes + huge_page_bytes);
  const std::size_t before = -reinterpret_cast<std::uintptr_t>(mapped) % huge_page_bytes;
  if (before > 0) ::munmap(mapped, before);
  ::munmap(mapped + before + bytes, huge_page_bytes - before);
  ::madvise(mapped + before, bytes, MADV_HUGEPAGE);
  return mapped + before;
}

/// The heap keeps a freed block resident, unless that lies at its top.
void free_pages_within(std::byte* start, std::size_t bytes) noexcept {
  const auto page_bytes = static_cast<std::size_t>(::getpagesize());
  const std::size_t before = -reinterpret_cast<std::uintptr_t>(start) % page_bytes;
  if (bytes < before + page_bytes) return;
  ::madvise(start + before, (bytes - before) / page_bytes * page_bytes, MADV_DONTNEED);
}

}  // namespace

void* block_cache::allocate_uncached(std::size_t bytes) {
  if (bytes > std::numeric_limits<std::size_t>::max() / 4) throw std::bad_alloc{};
  bytes = block_class_of(bytes).bytes;
  if (bytes < smallest_mapped_bytes) return ::operator new(bytes, block_alignment);
  return bytes < huge_page_bytes ? map_pages(bytes) : map_huge_pages(bytes);
}

void block_cache::free_uncached(void* block, std::size_t bytes) noexcept {
  bytes = block_class_of(bytes).bytes;
  if (bytes < smallest_mapped_bytes) return ::operator delete(block, block_alignment);
  ::munmap(block, bytes);
}

void* block_cache::allocate(std::size_t bytes) {
  const std::size_t index = block_class_of(bytes).index;
  if (index < size_classes && !by_size_[index].empty()) {
    auto& newest = static_cast<free_block&>(by_size_[index].front());
    remove(newest);
    return &newest;
  }
  // Or a task that allocates and frees without a pause would outrun the timer.
  unmap_some(bytes);
  try {
    return allocate_uncached(bytes);
  } catch (const std::bad_alloc&) {
    clear();
    return allocate_uncached(bytes);
  }
}

void block_cache::free(void* block, std::size_t bytes) noexcept {
  static_assert(block_class_of(std::size_t{256} << 20U).index == size_classes - 1);
  const block_class size = block_class_of(bytes);
  free_block& freed = *new (block) free_block;
  freed.bytes = size.bytes;
  if (size.index >= size_classes) return unmap_later(freed);
  while (kept_bytes_ + size.bytes > most_bytes_kept) evict(oldest());
  kept_bytes_ += size.bytes;
  by_size_[size.index].push_front(freed);
  by_age_.push_back(freed);
}

void block_cache::sweep() noexcept {
  while (!empty() && oldest().swept) evict(oldest());
  for (place_by_age& each : by_age_) static_cast<free_block&>(each).swept = true;
}

void block_cache::remove(free_block& block) noexcept {
  block.place_by_size::unlink();
  block.place_by_age::unlink();
  kept_bytes_ -= block.bytes;
}

void block_cache::evict(free_block& block) noexcept {
  remove(block);
  if (block.bytes >= smallest_mapped_bytes) return unmap_later(block);
  free_pages_within(reinterpret_cast<std::byte*>(&block), block.bytes);
  ::operator delete(&block, block_alignment);
}

void block_cache::unmap_later(free_block& block) noexcept {
  to_unmap_.push_back(block);
  if (in_virtual_time()) return unmap_some(block.bytes);
  if (!unmap_timer_.running()) unmap_timer_.start(now());
}

/// Blocks shrink from their ends, by whole steps, until at least `bytes` have gone.
void block_cache::unmap_some(std::size_t bytes) noexcept {
  for (std::size_t gone = 0; gone < bytes && !to_unmap_.empty();) {
    auto& block = static_cast<free_block&>(to_unmap_.front());
    const std::size_t left = (block.bytes - 1) / unmap_step_bytes * unmap_step_bytes;
    const std::size_t step = std::exchange(block.bytes, left) - left;
    if (left == 0) to_unmap_.pop_front();
    ::munmap(reinterpret_cast<std::byte*>(&block) + left, step);
    gone += step;
  }
}

void block_cache::unmap_next_step() noexcept {
  unmap_some(unmap_step_bytes);
  if (!to_unmap_.empty()) unmap_timer_.start(now());
}

void block_cache::clear() noexcept {
  while (!empty()) {
    free_block& block = oldest();
    remove(block);
    free_uncached(&block, block.bytes);
  }
  unmap_some(std::numeric_limits<std::size_t>::max());
}

}  // namespace adverb::detail
