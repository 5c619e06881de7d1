#pragma once

#include <unistd.h>

#include <utility>

namespace adverb {

/// Owns a file descriptor and closes it on destruction. It may be empty.
class file_descriptor {
 public:
  file_descriptor() noexcept = default;
  /// Takes ownership of `fd`. If `fd` is negative, as after a failed call, the object is empty.
  explicit file_descriptor(int fd) noexcept : fd_(fd) {}
  file_descriptor(file_descriptor&& other) noexcept : fd_(other.release()) {}

  file_descriptor& operator=(file_descriptor&& other) noexcept {
    file_descriptor taken{std::move(other)};
    std::swap(fd_, taken.fd_);
    return *this;
  }

  ~file_descriptor() {
    if (fd_ >= 0) ::close(fd_);
  }

  explicit operator bool() const noexcept { return fd_ >= 0; }
  [[nodiscard]] int get() const noexcept { return fd_; }
  [[nodiscard]] int release() noexcept { return std::exchange(fd_, -1); }

 private:
  int fd_ = -1;
};

}  // namespace adverb
