#pragma once

#include <adverb/runtime/error.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/runtime/task.hpp>

#include <cerrno>
#include <concepts>
#include <new>
#include <type_traits>
#include <utility>

// Inside the library a failed allocation throws, and each public call turns that into its error.
// What runs from the reactor's callbacks allocates nothing, or catches for itself.

namespace adverb::detail {

inline error out_of_memory(literal operation = "") noexcept {
  return error::from_errno(ENOMEM, operation);
}

template <class T>
task<result<T>> catch_out_of_memory(literal operation, task<result<T>> work) {
  try {
    // So that what it owns goes while the exception unwinds, as after a plain call.
    task<result<T>> running = std::move(work);
    co_return co_await running;
  } catch (const std::bad_alloc&) {
    co_return out_of_memory(operation);
  }
}

/// Gives what `call` does, which is a `result` or a task that gives one. If either the call or its
/// task runs out of memory, that result is `out_of_resources`.
template <std::invocable Call>
std::invoke_result_t<Call> or_out_of_memory(literal operation, Call call) {
  using outcome = std::invoke_result_t<Call>;
  try {
    if constexpr (is_result<outcome>) {
      return call();
    } else {
      return catch_out_of_memory(operation, call());
    }
  } catch (const std::bad_alloc&) {
    if constexpr (is_result<outcome>) {
      return out_of_memory(operation);
    } else {
      return outcome{no_frame{}};
    }
  }
}

}  // namespace adverb::detail
