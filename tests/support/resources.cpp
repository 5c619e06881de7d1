#include "support/resources.hpp"

#include <doctest/doctest.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

namespace {

constinit thread_local std::size_t allocations = 0;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer) || \
    defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)

// A sanitizer has its own allocator, which calls this.
extern "C" void __sanitizer_malloc_hook(const volatile void* /*block*/, std::size_t /*bytes*/) {
  ++allocations;
}

#else

// A program's own definitions take the place of glibc's, for shared libraries too.
extern "C" {

void* __libc_malloc(std::size_t bytes);
void* __libc_calloc(std::size_t count, std::size_t bytes);
void* __libc_realloc(void* block, std::size_t bytes);
void* __libc_memalign(std::size_t alignment, std::size_t bytes);

void* malloc(std::size_t bytes) noexcept {
  ++allocations;
  return __libc_malloc(bytes);
}

void* calloc(std::size_t count, std::size_t bytes) noexcept {
  ++allocations;
  return __libc_calloc(count, bytes);
}

void* realloc(void* block, std::size_t bytes) noexcept {
  ++allocations;
  return __libc_realloc(block, bytes);
}

void* aligned_alloc(std::size_t alignment, std::size_t bytes) noexcept {
  ++allocations;
  return __libc_memalign(alignment, bytes);
}

int posix_memalign(void** block, std::size_t alignment, std::size_t bytes) noexcept {
  *block = aligned_alloc(alignment, bytes);
  return *block != nullptr ? 0 : ENOMEM;
}
}

#endif
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

namespace adverb::test {

std::size_t heap_allocations() noexcept { return allocations; }

std::size_t memory_status(std::string_view field) {
  std::ifstream status{"/proc/self/status"};
  std::string word;
  while (status >> word && word != std::string{field} + ':') {
  }
  status >> word;
  return std::stoul(word) * 1024;
}

std::size_t page_faults() noexcept {
  rusage used{};
  ::getrusage(RUSAGE_THREAD, &used);
  return static_cast<std::size_t>(used.ru_minflt);
}

void raise_descriptor_limit() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

descriptor_limit::descriptor_limit(rlim_t bound) {
  REQUIRE(::getrlimit(RLIMIT_NOFILE, &usual_) == 0);
  const rlimit tight{bound, usual_.rlim_max};
  REQUIRE(::setrlimit(RLIMIT_NOFILE, &tight) == 0);
}

descriptor_limit::~descriptor_limit() { CHECK(::setrlimit(RLIMIT_NOFILE, &usual_) == 0); }

std::size_t open_descriptors() {
  const std::filesystem::directory_iterator listing{"/proc/self/fd"};
  // The listing has a descriptor of its own.
  return static_cast<std::size_t>(std::distance(begin(listing), end(listing))) - 1;
}

}  // namespace adverb::test
