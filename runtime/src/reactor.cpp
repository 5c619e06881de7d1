#include <adverb/runtime/reactor.hpp>

#include "event_loop.hpp"
#include "mail_queue.hpp"

namespace adverb {
namespace {

task<void> flag_end_of(task<void> work, detail::task_group& group, bool& ended) {
  try {
    co_await work;
  } catch (...) {
    // Not left to the group's own handler, which may get its turn only after `run` has returned.
    group.fail(std::current_exception());
  }
  ended = true;
  detail::scheduler::running().end_quick_turns();
}

}  // namespace

reactor::reactor(reactor_options options)
    : loop_(std::make_unique<detail::event_loop>(*this, options)), tasks_(loop_->tasks()) {}

reactor::reactor(detail::virtual_time& clock)
    : loop_(std::make_unique<detail::event_loop>(*this, reactor_options{.wait = wait_policy::sleep},
                                                 &clock)),
      tasks_(loop_->tasks()) {}

reactor::~reactor() {
  if (loop_->is_inherited()) {
    loop_.release()->on_owner_gone();
    return;
  }
  // Mail may spawn tasks, and tasks may wait for mail, so the two must run out together.
  loop_->run_until([this] {
    tasks_.request_stop();
    return loop_->close_connections() && tasks_.empty() && loop_->mail()->close_if_empty();
  });
  try {
    tasks_.rethrow_if_failed();
  } catch (...) {
    std::terminate();  // From a handler, so that it can say what was thrown.
  }
}

reactor& reactor::current() noexcept {
  reactor* const owner = detail::event_loop::current().owner();
  detail::expects(owner != nullptr, "this call needs a reactor on its thread");
  return *owner;
}

void reactor::run_main(task<void> work) {
  // The task refers to this call's variables, so it must not be spawned if it won't be run.
  loop_->check_runnable();
  bool ended = false;
  tasks_.spawn(flag_end_of(std::move(work), tasks_, ended));
  loop_->run_until([&ended] { return ended; });
  tasks_.withdraw_stop();
  tasks_.rethrow_if_failed();
}

void reactor::request_stop() noexcept {
  tasks_.request_stop();
  tasks_.withdraw_stop();
}

mailbox reactor::mailbox() const noexcept { return adverb::mailbox{loop_->mail()}; }
void reactor::add_poller(poller& source) { loop_->add_poller(source); }
backend_info reactor::backend() const { return loop_->describe_backend(); }

std::vector<outstanding_operation> reactor::outstanding() {
  std::vector<outstanding_operation> found = detail::list_waits(tasks_);
  std::ranges::sort(found, std::greater{}, &outstanding_operation::age);
  return found;
}

std::uint64_t detail::sleeps_of_this_reactor() noexcept { return event_loop::current().sleeps(); }

int reactor::fd() { return loop_->host_fd(); }

void reactor::run_ready() {
  loop_->run_for_host();
  tasks_.withdraw_stop();
  tasks_.rethrow_if_failed();
}

}  // namespace adverb
