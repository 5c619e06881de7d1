#include "node.hpp"

#include <adverb/runtime/sleep.hpp>

#include <memory>

namespace adverb::detail::sim {

task<void> node::run(std::function<task<void>()> main) {
  if (is_in_use_) {
    throw exception{error{errc::already_exists, "run the node"}.with_peer("sim://" + name_)};
  }
  is_in_use_ = true;
  const auto release = [](node* self) { self->is_in_use_ = false; };
  const std::unique_ptr<node, decltype(release)> on_any_exit{this};
  for (;;) {
    co_await run_once(main);
    if (!downtime_) co_return;
    const result<void> rested = co_await sleep_for(*downtime_);
    if (!rested) co_return;
  }
}

task<void> node::run_once(const std::function<task<void>()>& main) {
  promise_base* const self = co_await this_promise{};
  stop_boundary boundary{*self, duration::zero()};
  self->adverb_stop_state().node = id_;
  has_crashed_ = false;
  downtime_.reset();
  running_ = &boundary;
  std::exception_ptr thrown;
  try {
    task<void> work = main();
    co_await work;
  } catch (...) {
    thrown = std::current_exception();
  }
  running_ = nullptr;
  // A process that had really crashed would not have got that far.
  if (thrown && !has_crashed_) std::rethrow_exception(thrown);
}

void node::restart(duration downtime) noexcept {
  if (running_ == nullptr) return;
  downtime_ = downtime;
  running_->request_stop();
}

void node::crash(duration downtime) noexcept {
  if (running_ != nullptr) has_crashed_ = true;
  restart(downtime);
}

}  // namespace adverb::detail::sim
