#pragma once

#include <adverb/runtime/detail/intrusive_list.hpp>
#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/detail/waiter.hpp>
#include <adverb/runtime/task.hpp>

#include <coroutine>
#include <exception>
#include <optional>
#include <type_traits>
#include <utility>
#include <variant>

namespace adverb::detail {

/// A set of concurrent tasks, each with its own `stop_state`. Scopes, `when_all` and `when_any` are
/// built on it.
class task_group : pinned {
 public:
  /// Waits until the group is empty, and forwards cancellation to its tasks. `co_await` returns
  /// `void`, or rethrows the first exception of a task.
  /// Code outside the group can spawn another task before the waiting coroutine resumes. If that is
  /// possible, join in a loop until `empty()`.
  class [[nodiscard]] join_operation final : public waiter {
   public:
    explicit join_operation(task_group& group) noexcept : group_(group) {}

    [[nodiscard]] bool await_ready() const noexcept { return group_.empty(); }

    template <class Promise>
    bool await_suspend(std::coroutine_handle<Promise> coroutine,
                       std::source_location where = std::source_location::current()) noexcept {
      stop_state& stop = stop_state_of(coroutine);
      if (stop.node != group_.node_) group_.move_to(stop.node);
      if (stop.requested()) on_stop();
      group_.joiner_ = this;
      return suspend(coroutine, stop, where);
    }

    void await_resume() const {
      if (group_.empty()) group_.rethrow_if_failed();
    }

   private:
    void on_stop() noexcept override { group_.request_stop(); }
    void report(const wait_report& above) const override { group_.report(within(above)); }
    void abandon(const wait_report& above) override { report(above); }

    task_group& group_;
  };

  task_group() = default;
  ~task_group();

  void spawn(task<void> work);
  void request_stop() noexcept;
  /// Stores the exception if it is the first, and cancels every task.
  void fail(std::exception_ptr thrown) noexcept;
  /// Tasks that are spawned from now on do not start out cancelled.
  void withdraw_stop() noexcept { stopping_ = false; }
  join_operation join() noexcept { return join_operation{*this}; }
  [[nodiscard]] bool empty() const noexcept { return members_.empty(); }
  void rethrow_if_failed();
  void report(const wait_report& above);

 private:
  class member;
  struct detached;

  static detached run(task_group& group, task<void> work);
  /// Moves the tasks to a simulation node. They run in the node of the coroutine that joins them.
  void move_to(node_id node) noexcept;

  intrusive_list<list_node> members_;
  join_operation* joiner_ = nullptr;
  std::exception_ptr exception_;
  bool stopping_ = false;
  node_id node_ = node_id::none;
};

template <class T>
using storable_t = std::conditional_t<std::is_void_v<T>, std::monostate, T>;

/// Awaits `work`, stores its value in `outcome`, and calls `then`.
template <awaitable Work, class Then>
task<void> store(Work work, std::optional<storable_t<await_result_t<Work>>>& outcome, Then then) {
  if constexpr (std::is_void_v<await_result_t<Work>>) {
    co_await work;
    outcome.emplace();
  } else {
    auto value = co_await work;
    outcome.emplace(std::move(value));
  }
  then();
}

}  // namespace adverb::detail
