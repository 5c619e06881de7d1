#include <adverb/runtime/detail/task_group.hpp>

namespace adverb::detail {

/// The return type of the coroutine at the root of each member, which frees itself when it ends.
struct task_group::detached {
  using promise_type = member;
};

class task_group::member : public list_node, public pooled_frame {
 public:
  member(task_group& group, const task<void>& /*work*/) noexcept : group_(group) {
    group_.members_.push_back(*this);
    stop_.node = group_.node_;
    if (group_.stopping_) stop_.request();
  }

  member(member&&) = delete;

  ~member() {
    unlink();
    if (group_.empty() && group_.joiner_ != nullptr) std::exchange(group_.joiner_, nullptr)->wake();
  }

  detached get_return_object() noexcept {
    start_.coroutine = std::coroutine_handle<member>::from_promise(*this);
    scheduler::current().schedule(start_);
    return {};
  }

  std::suspend_always initial_suspend() const noexcept { return {}; }
  std::suspend_never final_suspend() const noexcept { return {}; }
  void return_void() const noexcept {}

  void unhandled_exception() noexcept { group_.fail(std::current_exception()); }

  stop_state& adverb_stop_state() noexcept { return stop_; }

 private:
  task_group& group_;
  stop_state stop_;
  runnable start_;
};

task_group::detached task_group::run(task_group& /*group*/, task<void> work) { co_await work; }

task_group::~task_group() { expects(empty(), "a scope's tasks must end before the scope does"); }

void task_group::spawn(task<void> work) { run(*this, std::move(work)); }

void task_group::request_stop() noexcept {
  if (std::exchange(stopping_, true)) return;
  for (list_node& node : members_) static_cast<member&>(node).adverb_stop_state().request();
}

void task_group::move_to(node_id node) noexcept {
  node_ = node;
  for (list_node& each : members_) static_cast<member&>(each).adverb_stop_state().node = node;
}

void task_group::report(const wait_report& above) {
  for (list_node& node : members_) static_cast<member&>(node).adverb_stop_state().report(above);
}

void task_group::fail(std::exception_ptr thrown) noexcept {
  if (!exception_) exception_ = std::move(thrown);
  request_stop();
}

void task_group::rethrow_if_failed() {
  if (exception_) std::rethrow_exception(std::exchange(exception_, nullptr));
}

}  // namespace adverb::detail
