#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include "support/process.hpp"

namespace adverb::test {

/// A file for a sample's `--secret-file`.
class secret_file {
 public:
  explicit secret_file(std::string_view text) {
    REQUIRE(::write(file_.get(), text.data(), text.size()) == std::ssize(text));
  }
  [[nodiscard]] std::string option() const {
    return fmt::format("--secret-file /proc/{}/fd/{}", ::getpid(), file_.get());
  }

 private:
  file_descriptor file_{::memfd_create("secret", MFD_CLOEXEC)};
};

}  // namespace adverb::test
