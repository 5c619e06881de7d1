#pragma once

#include <adverb/runtime/file_descriptor.hpp>
#include <adverb/runtime/result.hpp>

#include <sys/eventfd.h>

#include <cerrno>
#include <utility>

namespace adverb::detail {

/// An eventfd: readable from `signal()` until `clear()`.
class wakeup {
 public:
  static result<wakeup> create() {
    file_descriptor fd{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    if (!fd) return error::from_errno(errno, "create an eventfd");
    return wakeup{std::move(fd)};
  }

  [[nodiscard]] int fd() const noexcept { return fd_.get(); }
  void signal() const noexcept { ::eventfd_write(fd(), 1); }

  void clear() const noexcept {
    eventfd_t count = 0;
    ::eventfd_read(fd(), &count);
  }

 private:
  explicit wakeup(file_descriptor fd) noexcept : fd_(std::move(fd)) {}

  file_descriptor fd_;
};

}  // namespace adverb::detail
