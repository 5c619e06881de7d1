#include <adverb/runtime/detail/expects.hpp>
#include <adverb/runtime/detail/frame_pool.hpp>
#include <adverb/runtime/internal/virtual_time.hpp>

#include <sanitizer/asan_interface.h>

#include <chrono>
#include <limits>
#include <new>
#include <utility>

#include "frame_recycling.hpp"

namespace adverb::detail {
namespace {

// Compilers ignore `alignas` on a coroutine's variables; this honours it up to a cache line.
constexpr std::size_t frame_granule = 64;
constexpr std::align_val_t frame_alignment{frame_granule};
constexpr std::size_t largest_frame_bytes = (frame_lists{}.size() - 1) * frame_granule;
static_assert(largest_frame_bytes == block_cache::smallest_bytes);

/// The lists' allowance grows by this much at a time. The first step is kept without any sweep.
constexpr std::size_t allowance_step_bytes = std::size_t{256} << 10U;
constexpr std::size_t most_frame_bytes_kept = std::size_t{32} << 20U;
constexpr std::chrono::milliseconds sweep_period{750};
constexpr std::size_t frames_freed_per_turn = 4096;

// AddressSanitizer finds the use of a dead frame only if the frame is really freed.
#if __has_feature(address_sanitizer) || defined(__SANITIZE_ADDRESS__)
constexpr bool recycles = false;
#else
constexpr bool recycles = true;
#endif

struct frame_cache {
  frame_lists lists{};
  std::size_t room_bytes = 0;
  const void* newest = nullptr;
  frame_recycling* recycling = nullptr;
};

constinit thread_local frame_cache cache;

std::size_t size_class_of(std::size_t bytes) noexcept {
  return (bytes + frame_granule - 1) / frame_granule;
}

void* pop_frame(free_frame*& list) noexcept { return std::exchange(list, list->next); }

void keep_frame(void* frame, std::size_t size_class) noexcept {
  cache.room_bytes -= size_class * frame_granule;
  cache.lists[size_class] = new (frame) free_frame{cache.lists[size_class]};
}

void* allocate_afresh(std::size_t bytes) {
  if (bytes <= largest_frame_bytes) {
    return ::operator new(size_class_of(bytes) * frame_granule, frame_alignment);
  }
  return recycles ? block_cache::allocate_uncached(bytes) : ::operator new(bytes, frame_alignment);
}

[[gnu::noinline]] void* allocate_slowly(std::size_t bytes) {
  void* const frame =
      cache.recycling != nullptr ? cache.recycling->allocate(bytes) : allocate_afresh(bytes);
  cache.newest = frame;
  return frame;
}

[[gnu::noinline]] void free_slowly(void* frame, std::size_t bytes) noexcept {
  if (cache.recycling != nullptr) return cache.recycling->free(frame, bytes);
  if (recycles && bytes > largest_frame_bytes) return block_cache::free_uncached(frame, bytes);
  ::operator delete(frame, frame_alignment);
}

}  // namespace

void* pooled_frame::operator new(std::size_t bytes) {
  const std::size_t size_class = size_class_of(bytes);
  if (bytes > largest_frame_bytes || cache.lists[size_class] == nullptr) [[unlikely]] {
    return allocate_slowly(bytes);
  }
  cache.room_bytes += size_class * frame_granule;
  void* const frame = pop_frame(cache.lists[size_class]);
  cache.newest = frame;
  return frame;
}

void pooled_frame::operator delete(void* frame, std::size_t bytes) noexcept {
  const std::size_t size_class = size_class_of(bytes);
  if (bytes > largest_frame_bytes || size_class * frame_granule > cache.room_bytes) [[unlikely]] {
    return free_slowly(frame, bytes);
  }
  keep_frame(frame, size_class);
}

void pooled_frame::check_layout(const void* coroutine_address) noexcept {
  expects(coroutine_address == cache.newest,
          "g++ 12 miscompiled a coroutine that has co_await in a condition and no local variable: "
          "write `auto value = co_await x; if (value)` in place of `if (co_await x)`");
}

frame_recycling::frame_recycling() noexcept : allowance_bytes_(allowance_step_bytes) {
  if (recycles) cache = {.room_bytes = allowance_bytes_, .recycling = this};
}

frame_recycling::~frame_recycling() {
  if (!recycles) return;
  free_set_aside(std::numeric_limits<std::size_t>::max());
  set_frames_aside();
  free_set_aside(std::numeric_limits<std::size_t>::max());
  cache = {};
}

void* frame_recycling::allocate(std::size_t bytes) {
  if (bytes > largest_frame_bytes) return blocks_.allocate(bytes);
  const std::size_t size_class = size_class_of(bytes);
  if (set_aside_[size_class] == nullptr) return allocate_afresh(bytes);
  set_aside_bytes_ -= size_class * frame_granule;
  return pop_frame(set_aside_[size_class]);
}

void frame_recycling::free(void* frame, std::size_t bytes) noexcept {
  if (bytes > largest_frame_bytes) {
    blocks_.free(frame, bytes);
  } else if (allowance_bytes_ + allowance_step_bytes + set_aside_bytes_ <= most_frame_bytes_kept) {
    allowance_bytes_ += allowance_step_bytes;
    cache.room_bytes += allowance_step_bytes;
    keep_frame(frame, size_class_of(bytes));
  } else {
    ::operator delete(frame, frame_alignment);
  }
  sweep_later();
}

void frame_recycling::sweep_later() noexcept {
  // A simulation would skip ahead to the timer, where it should report a standstill.
  if (!sweep_timer_.running() && !in_virtual_time()) sweep_timer_.start(now() + sweep_period);
}

void frame_recycling::sweep() noexcept {
  free_set_aside(frames_freed_per_turn);
  if (set_aside_bytes_ > 0) return sweep_timer_.start(now());
  if (allowance_bytes_ > allowance_step_bytes) set_frames_aside();
  blocks_.sweep();
  if (set_aside_bytes_ > 0 || !blocks_.empty()) sweep_later();
}

void frame_recycling::set_frames_aside() noexcept {
  set_aside_ = std::exchange(cache.lists, {});
  set_aside_bytes_ = allowance_bytes_ - cache.room_bytes;
  allowance_bytes_ = cache.room_bytes = allowance_step_bytes;
}

void frame_recycling::free_set_aside(std::size_t most_frames) noexcept {
  for (std::size_t size_class = 0; size_class < set_aside_.size(); ++size_class) {
    for (; set_aside_[size_class] != nullptr && most_frames > 0; --most_frames) {
      ::operator delete(pop_frame(set_aside_[size_class]), frame_alignment);
      set_aside_bytes_ -= size_class * frame_granule;
    }
  }
}

}  // namespace adverb::detail
