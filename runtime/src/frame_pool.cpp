#include <adverb/runtime/detail/expects.hpp>
#include <adverb/runtime/detail/frame_pool.hpp>

#include <sanitizer/asan_interface.h>

#include <array>
#include <new>
#include <utility>

namespace adverb::detail {
namespace {

// Compilers ignore `alignas` on a coroutine's variables; this honours it up to a cache line.
constexpr std::size_t frame_granule = 64;
constexpr std::align_val_t frame_alignment{frame_granule};
constexpr std::size_t size_classes = 128;

// AddressSanitizer finds the use of a dead frame only if the frame is really freed.
#if __has_feature(address_sanitizer) || defined(__SANITIZE_ADDRESS__)
constexpr std::size_t most_bytes_kept = 0;
#else
constexpr std::size_t most_bytes_kept = std::size_t{32} << 20;
#endif

struct free_frame {
  free_frame* next;
};

struct frame_cache {
  std::array<free_frame*, size_classes> lists{};
  std::size_t room_bytes = 0;
  const void* newest = nullptr;
};

constinit thread_local frame_cache cache;

std::size_t size_class_of(std::size_t bytes) noexcept {
  return (bytes + frame_granule - 1) / frame_granule;
}

void* take_frame(std::size_t size_class) {
  if (size_class >= size_classes || cache.lists[size_class] == nullptr) {
    return ::operator new(size_class * frame_granule, frame_alignment);
  }
  cache.room_bytes += size_class * frame_granule;
  return std::exchange(cache.lists[size_class], cache.lists[size_class]->next);
}

}  // namespace

void* pooled_frame::operator new(std::size_t bytes) {
  void* const frame = take_frame(size_class_of(bytes));
  cache.newest = frame;
  return frame;
}

void pooled_frame::operator delete(void* frame, std::size_t bytes) noexcept {
  const std::size_t size_class = size_class_of(bytes);
  if (size_class >= size_classes || size_class * frame_granule > cache.room_bytes) {
    return ::operator delete(frame, frame_alignment);
  }
  cache.room_bytes -= size_class * frame_granule;
  cache.lists[size_class] = new (frame) free_frame{cache.lists[size_class]};
}

void pooled_frame::check_layout(const void* coroutine_address) noexcept {
  expects(coroutine_address == cache.newest,
          "g++ 12 miscompiled a coroutine that has co_await in a condition and no local variable: "
          "write `auto value = co_await x; if (value)` in place of `if (co_await x)`");
}

frame_recycling::frame_recycling() noexcept { cache.room_bytes = most_bytes_kept; }

frame_recycling::~frame_recycling() {
  for (free_frame*& list : cache.lists) {
    while (list != nullptr) ::operator delete(std::exchange(list, list->next), frame_alignment);
  }
  cache.room_bytes = 0;
}

}  // namespace adverb::detail
