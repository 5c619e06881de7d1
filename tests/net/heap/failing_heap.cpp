#include "net/heap/failing_heap.hpp"

#include <atomic>
#include <cstdlib>
#include <new>

namespace adverb::test {
namespace {

constinit thread_local bool is_subject = false;
constinit std::atomic<bool> is_on = false;
constinit std::atomic<bool> lasts_on = false;
constinit std::atomic<std::int64_t> until_failure = 0;

void* allocate(std::size_t bytes, std::size_t alignment) {
  if (is_subject && is_on) {
    const std::int64_t left = until_failure--;
    if (left == 0 || (left < 0 && lasts_on)) throw std::bad_alloc{};
  }
  void* block = nullptr;
  if (::posix_memalign(&block, alignment, bytes) != 0) throw std::bad_alloc{};
  return block;
}

}  // namespace

void heap_fault::begin() const noexcept {
  until_failure = first;
  lasts_on = lasts == kind::from_then_on;
  is_on = true;
}

void heap_fault::begin_here() const noexcept {
  is_subject = true;
  begin();
}

bool heap_fault::end() noexcept {
  is_subject = false;
  is_on = false;
  return until_failure < 0;
}

void subject_to_failures() noexcept { is_subject = true; }

}  // namespace adverb::test

// The standard library's other forms call these, but a sanitizer's don't.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
void* operator new(std::size_t bytes) {
  return adverb::test::allocate(bytes, alignof(std::max_align_t));
}
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return std::malloc(bytes);
}
void* operator new(std::size_t bytes, std::align_val_t alignment) {
  return adverb::test::allocate(bytes,
                                std::max(static_cast<std::size_t>(alignment), sizeof(void*)));
}
[[gnu::noinline]] void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, std::size_t /*bytes*/) noexcept { ::operator delete(block); }
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept {
  ::operator delete(block);
}
void operator delete(void* block, std::size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept {
  ::operator delete(block);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
