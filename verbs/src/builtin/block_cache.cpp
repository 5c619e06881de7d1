#include "block_cache.hpp"

#include <sys/mman.h>

#include <new>

namespace adverb::detail::builtin {
namespace {

constexpr std::size_t most_spare_bytes = 2U << 20U;
constexpr std::size_t most_spare_blocks = 128;

constinit thread_local block_cache* this_thread_cache = nullptr;

void unmap(std::span<std::byte> block) noexcept { ::munmap(block.data(), block.size()); }

}  // namespace

counted_ptr<block_cache> block_cache::for_this_reactor() {
  if (this_thread_cache == nullptr) return make_counted<block_cache>();
  return counted_ptr{this_thread_cache};
}

block_cache::block_cache() {
  spare_.reserve(most_spare_blocks);
  this_thread_cache = this;
}

block_cache::~block_cache() {
  this_thread_cache = nullptr;
  for (const std::span<std::byte> block : spare_) unmap(block);
}

std::byte* block_cache::take(std::size_t size) {
  for (auto place = spare_.end(); place != spare_.begin();) {
    if ((--place)->size() != size) continue;
    std::byte* const start = place->data();
    spare_.erase(place);
    spare_bytes_ -= size;
    return start;
  }
  void* const start =
      ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc{};
  // Neighbouring blocks merge into one mapping, which the kernel could fill with huge pages.
  ::madvise(start, size, MADV_NOHUGEPAGE);
  return static_cast<std::byte*>(start);
}

void block_cache::give_back(std::span<std::byte> block) noexcept {
  spare_bytes_ += block.size();
  // A block above the limit stays too, or a very deep queue would be mapped for every burst.
  while (spare_.size() == most_spare_blocks ||
         (spare_bytes_ > most_spare_bytes && !spare_.empty())) {
    spare_bytes_ -= spare_.front().size();
    unmap(spare_.front());
    spare_.erase(spare_.begin());
  }
  spare_.push_back(block);
}

}  // namespace adverb::detail::builtin
