#pragma once

#include <adverb/runtime/detail/promise.hpp>
#include <adverb/runtime/detail/stop_state.hpp>
#include <adverb/runtime/task.hpp>

#include "grace_timer.hpp"

namespace adverb::detail {

/// Gives a task a stop state of its own for as long as this object lives. The inherited stop
/// request crosses only once a period has passed without progress.
class progress_boundary final : stop_listener, pinned {
 public:
  progress_boundary(promise_base& owner, progress_source& source, duration period)
      : owner_(owner),
        outer_(owner.adverb_stop_state()),
        grace_(source, period, callback<>::to<&stop_state::request>(&inner_)) {
    inner_.node = outer_.node;
    owner_.use_stop_state(inner_);
    outer_.listen(*this);
    if (outer_.requested()) grace_.start();
  }

  ~progress_boundary() {
    outer_.forget_listener();
    owner_.use_stop_state(outer_);
  }

 private:
  void on_stop() noexcept override { grace_.start(); }
  void report(const wait_report& above) const override { inner_.report(above); }

  promise_base& owner_;
  stop_state& outer_;
  stop_state inner_;
  grace_timer grace_;
};

/// `shield`, with a grace period that progress renews. `source` must outlive the await.
template <awaitable Work>
task<await_result_t<Work>> shield_while_moving(progress_source& source, duration period,
                                               Work work) {
  promise_base* const self = co_await this_promise{};
  const progress_boundary boundary{*self, source, period};
  co_return co_await work;
}

}  // namespace adverb::detail
