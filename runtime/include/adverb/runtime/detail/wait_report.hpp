#pragma once

// Support for `reactor::outstanding`, which lists the operations that tasks are waiting for. It
// costs each await three stores. The list is built only on demand: by following the stop listeners
// down to each waiting operation, and then the `await_site` links up to the user's `co_await`.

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

/// Describes a wait in the user's terms. An empty `kind` marks an internal wait, which is not
/// listed.
struct activity {
  literal kind = "";
  const std::string* peer = nullptr;
};

/// Where a task is awaited, and by which task.
struct await_site {
  std::source_location awaited_at;
  const await_site* caller = nullptr;
  /// If set, it is listed in place of the operation that the task is waiting for.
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

/// The state of the traversal that builds a listing. It carries what is known from the outer tasks
/// down to the inner ones.
struct wait_report {
  /// Returns the report for a chain of tasks. It searches from the innermost await outwards for the
  /// first `co_await` that is not in adverb's own code.
  [[nodiscard]] wait_report within(std::source_location innermost, const await_site* task) const;
  void add(activity own, time_point since) const;

  /// Queues `listener` to report after the current listener has returned, so that deep nesting does
  /// not overflow the stack.
  void descend_to(stop_listener& listener) const;

  wait_listing* listing;
  std::optional<std::source_location> awaited_at;
  const activity* doing = nullptr;
};

/// Returns every operation that the group's tasks are waiting for.
[[nodiscard]] std::vector<outstanding_operation> list_waits(task_group& tasks);
/// Ensures that the group's coroutines that are now waiting are never resumed.
void abandon_waits(task_group& tasks);

}  // namespace adverb::detail
