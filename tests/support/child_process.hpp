#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace adverb::test {

struct child_outcome {
  int exit_code = -1;  ///< -1 if a signal ended it.
  int signal = 0;
  std::string errors;  ///< What it wrote to standard error.
};

/// Calls `body` in a forked copy of this process, which exits with 0 if `body` returns.
/// This thread must have no reactor. Checks that `body` makes are not counted.
child_outcome run_in_child(const std::function<void()>& body);

/// From now on the kernel kills this process for any system call but three: exit, reading a clock
/// that the vDSO cannot serve, and the madvise() by which a timer gives idle memory back.
void forbid_system_calls();
/// From now on `io_uring_setup` fails with this `errno` value, as in a container.
void deny_io_uring(int number);

/// Checks that `body`, run as above, aborts with a message that contains `text`.
void check_aborts(std::string_view text, const std::function<void()>& body);

}  // namespace adverb::test
