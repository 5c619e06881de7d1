#pragma once

// What lets a reactor list its outstanding operations. An await pays three stores for it: the list
// is found only on demand, by following the stop listeners down and then the trails up.

#include <adverb/runtime/clock.hpp>
#include <adverb/runtime/error.hpp>

#include <coroutine>
#include <optional>
#include <source_location>
#include <string>
#include <vector>

namespace adverb {
struct outstanding_operation;
}

namespace adverb::detail {

class stop_listener;
class task_group;
struct wait_listing;

/// What a wait is, in the user's terms. One with an empty kind is adverb's own, and is not listed.
struct activity {
  literal kind = "";
  const std::string* peer = nullptr;
};

/// Where a task is awaited, and by which task.
struct await_site {
  std::source_location awaited_at;
  const await_site* caller = nullptr;
  /// If set, it stands for whatever the task waits for.
  const activity* doing = nullptr;
};

template <class Promise>
const await_site* await_site_of(std::coroutine_handle<Promise> coroutine) noexcept {
  if constexpr (requires { coroutine.promise().adverb_await_site; }) {
    return &coroutine.promise().adverb_await_site;
  } else {
    return nullptr;
  }
}

/// A listing on its way down, with what it has learnt from the tasks above.
struct wait_report {
  /// Takes in a chain of tasks, from its innermost await up.
  [[nodiscard]] wait_report within(std::source_location innermost, const await_site* task) const;
  void add(activity own, time_point since) const;

  /// Has `listener` report once the current one has returned, so that a deep nest needs no stack.
  void descend_to(stop_listener& listener) const;

  wait_listing* listing;
  std::optional<std::source_location> awaited_at;
  const activity* doing = nullptr;
};

/// All that the group's tasks are waiting for.
[[nodiscard]] std::vector<outstanding_operation> list_waits(task_group& tasks);
/// None of the group's coroutines that wait now will be resumed.
void abandon_waits(task_group& tasks);

}  // namespace adverb::detail
