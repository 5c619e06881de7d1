#pragma once

#include <adverb/runtime/result.hpp>
#include <adverb/runtime/task.hpp>

namespace adverb {

/// Waits until reading `fd` would not block, which includes its end and its errors. `fd` can be
/// anything that `poll` takes, and must stay open meanwhile.
/// Errors: cancelled; invalid_argument, if `fd` is not open.
task<result<void>> readable(int fd);

/// The same for writing.
task<result<void>> writable(int fd);

}  // namespace adverb
