#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include "support/connection.hpp"

namespace adverb::test {

/// Pages that are mapped twice: once for the test to look at, and once as "GPU memory", where the
/// CPU faults as soon as they are registered.
class fake_gpu : adverb::detail::pinned {
 public:
  explicit fake_gpu(std::size_t size) : size_(size) {
    REQUIRE(::ftruncate(file_.get(), static_cast<off_t>(size)) == 0);
    visible_ = map();
    hidden_ = map();
  }

  ~fake_gpu() {
    ::munmap(visible_, size_);
    ::munmap(hidden_, size_);
  }

  [[nodiscard]] std::span<std::byte> contents() const { return {visible_, size_}; }
  [[nodiscard]] int descriptor() const { return file_.get(); }
  [[nodiscard]] std::byte* pointer() const { return hidden_; }
  void bar_the_cpu() const { REQUIRE(::mprotect(hidden_, size_, PROT_NONE) == 0); }

  /// `domain` must be in use on its devices already.
  [[nodiscard]] region register_in(const protection_domain& domain,
                                   access allowed = any_access) const {
    region made =
        must(domain.register_source(memory_source::device_pointer(hidden_, size_), allowed));
    bar_the_cpu();
    return made;
  }

 private:
  [[nodiscard]] std::byte* map() const {
    void* const start = ::mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), 0);
    REQUIRE(start != MAP_FAILED);
    return static_cast<std::byte*>(start);
  }

  file_descriptor file_{::memfd_create("fake-gpu", MFD_CLOEXEC)};
  std::size_t size_;
  std::byte* visible_ = nullptr;
  std::byte* hidden_ = nullptr;
};

}  // namespace adverb::test
