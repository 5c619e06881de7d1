#pragma once

#include <adverb/runtime/detail/pinned.hpp>

#include <array>
#include <cstddef>
#include <span>

namespace adverb::detail::builtin {

/// A buffer that all of a thread's `User`s share, and that lives as long as any of them. It is on
/// the heap, because glibc takes thread-local storage from the stack of every thread in the
/// program.
template <class User, std::size_t Size>
class thread_buffer : pinned {
 public:
  thread_buffer() {
    if (users_ == 0) storage_ = new storage;
    ++users_;
  }
  ~thread_buffer() {
    if (--users_ == 0) delete storage_;
  }

  [[nodiscard]] std::span<std::byte, Size> bytes() const noexcept { return storage_->bytes; }

 private:
  struct storage {
    alignas(64) std::array<std::byte, Size> bytes;
  };

  static constinit inline thread_local storage* storage_ = nullptr;
  static constinit inline thread_local std::size_t users_ = 0;
};

}  // namespace adverb::detail::builtin
