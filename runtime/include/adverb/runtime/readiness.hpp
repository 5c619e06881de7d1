#pragma once

#include <adverb/runtime/result.hpp>
#include <adverb/runtime/task.hpp>

namespace adverb {

/// Waits until reading `fd` would not block, which is also the case at end of file and after an
/// error. `fd` can be any descriptor that `poll` accepts, and must stay open during the wait.
/// Errors: cancelled; invalid_argument, if `fd` is not open.
task<result<void>> readable(int fd);

/// Waits until writing to `fd` would not block. The rules and errors of `readable` apply.
task<result<void>> writable(int fd);

}  // namespace adverb
