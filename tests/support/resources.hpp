#pragma once

#include <adverb/runtime/detail/pinned.hpp>

#include <sanitizer/asan_interface.h>
#include <sys/resource.h>

#include <cstddef>
#include <string_view>

namespace adverb::test {

/// Under AddressSanitizer, every coroutine frame is a heap allocation.
#if __has_feature(address_sanitizer) || defined(__SANITIZE_ADDRESS__)
inline constexpr bool frames_are_pooled = false;
#else
inline constexpr bool frames_are_pooled = true;
#endif

/// How many heap allocations this thread has made, by `new` or by `malloc` and its kin.
/// A passing CHECK may allocate, so keep checks out of what is counted.
[[nodiscard]] std::size_t heap_allocations() noexcept;

/// A sanitizer's own memory swamps that of the program.
#if __has_feature(thread_sanitizer) || defined(__SANITIZE_THREAD__)
inline constexpr bool memory_is_measurable = false;
#else
inline constexpr bool memory_is_measurable = frames_are_pooled;
#endif

/// A size from /proc/self/status, such as "VmRSS", in bytes.
[[nodiscard]] std::size_t memory_status(std::string_view field);

/// How many minor page faults this thread has taken.
[[nodiscard]] std::size_t page_faults() noexcept;

/// Lets this process and its children open as many descriptors as the system allows.
void raise_descriptor_limit();

/// While it lives, every new descriptor of this process is numbered below `bound`, or refused.
class descriptor_limit : detail::pinned {
 public:
  explicit descriptor_limit(rlim_t bound);
  ~descriptor_limit();

 private:
  rlimit usual_{};
};

/// How many file descriptors this process has open.
[[nodiscard]] std::size_t open_descriptors();

}  // namespace adverb::test
