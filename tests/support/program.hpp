#pragma once

#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/file_descriptor.hpp>

#include <sys/types.h>

#include <string>
#include <vector>

namespace adverb::test {

/// Another program, found through PATH. Destroying this kills it.
class program : adverb::detail::pinned {
 public:
  explicit program(std::vector<std::string> command);
  ~program();

  /// Blocks until it ends, checks that it exited with 0, and gives all that it printed.
  std::string finish();

 private:
  pid_t id_ = 0;
  file_descriptor output_;
};

}  // namespace adverb::test
