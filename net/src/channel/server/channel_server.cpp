#include "channel_server.hpp"

#include <adverb/runtime/event.hpp>
#include <adverb/runtime/internal/shortage_log.hpp>
#include <adverb/runtime/log.hpp>
#include <adverb/runtime/run_on.hpp>
#include <adverb/runtime/scope.hpp>
#include <adverb/runtime/when.hpp>

#include <algorithm>
#include <optional>
#include <vector>

#include "channel/channel_handshake.hpp"
#include "channel/link/progress_shield.hpp"
#include "connect/listener_state.hpp"
#include "handler_exception.hpp"

namespace adverb::detail {
namespace {

/// What every reactor of a server reads, and none changes.
struct server_plan {
  channel_options options;
  channel_handler handler;
  serve_options serving;
  shortage_log* shortages;
};

task<void> run_handler(const server_plan& plan, counted_ptr<channel_state> state, event& finished) {
  try {
    task<void> handling = plan.handler(channel{state});
    co_await handling;
  } catch (...) {
    // The orderly close that the channel's destructor began would tell the peer that all is well.
    state->abort();
    log(explain_handler_exception().with_operation("serve").with_peer(
        state->connection().peer_address()));
  }
  // The connection counts until it has ended, unless the handler has put the channel elsewhere.
  if (!state->has_handle()) static_cast<void>(co_await state->connection().wait_closed());
  finished.set();
}

task<void> drain_on_stop(counted_ptr<channel_state> state, event& finished) {
  const activity doing{};
  co_await describe_as{doing};
  const result<void> waited = co_await finished.wait();
  if (!waited) state->reader().drain(true);
}

/// Progress of a drain: the channel works off what was under way when the drain period ended. New
/// work does not count, so a peer that stays busy can't keep a server from stopping.
class drain_progress final : public progress_source {
 public:
  drain_progress(channel_state& channel, duration period) noexcept
      : channel_(channel), period_(period) {}

  std::uint64_t read_progress() noexcept override {
    if (!started_) started_ = now();
    const std::uint64_t backlog = channel_.backlog();
    if (backlog > 0 && backlog < lowest_) ++steps_;
    lowest_ = now() - *started_ < period_ ? backlog : std::min(lowest_, backlog);
    return steps_;
  }

 private:
  channel_state& channel_;
  duration period_;
  std::optional<time_point> started_;
  std::uint64_t lowest_ = 0;
  std::uint64_t steps_ = 0;
};

/// One peer from its request to its end, on the reactor that it was given to.
task<void> attend(const server_plan* plan, connection_request request) {
  const auto state = co_await accept_channel(std::move(request), plan->options);
  if (!state) {
    if (state != errc::cancelled) plan->shortages->report(state.error());
    co_return;
  }
  event finished;
  const duration period = plan->serving.drain_period;
  drain_progress progress{**state, period};
  co_await when_all(shield_while_moving(progress, period, run_handler(*plan, *state, finished)),
                    drain_on_stop(*state, finished));
}

/// The part of a server that stays on the listener's reactor.
class dispatcher : pinned {
 public:
  dispatcher(counted_ptr<listener_state> listener, const server_plan& plan)
      : listener_(std::move(listener)),
        plan_(plan),
        loads_(plan.serving.reactors != nullptr ? plan.serving.reactors->size() : 1) {}

  task<void> operator()(scope& peers) {
    for (;;) {
      result<connection_request> request = co_await listener_state::take_request(listener_);
      if (!request) {
        if (request != errc::cancelled && request != errc::closed) outcome = request.error();
        co_return listener_->close();
      }
      if (connections_ == plan_.serving.max_connections) {
        reject_channel(std::move(*request), plan_.options);
        continue;
      }
      const auto idlest =
          static_cast<std::size_t>(std::ranges::min_element(loads_) - loads_.begin());
      ++loads_[idlest];
      ++connections_;
      peers.spawn(hand_over(idlest, std::move(*request)));
    }
  }

  result<void> outcome;

 private:
  task<void> hand_over(std::size_t index, connection_request request) {
    if (const reactor_group* const group = plan_.serving.reactors) {
      static_cast<void>(co_await run_on((*group)[index], &attend, &plan_, std::move(request)));
    } else {
      co_await attend(&plan_, std::move(request));
    }
    --loads_[index];
    --connections_;
  }

  counted_ptr<listener_state> listener_;
  const server_plan& plan_;
  std::vector<std::size_t> loads_;
  std::size_t connections_ = 0;
};

}  // namespace

task<result<void>> serve_channels(counted_ptr<listener_state> listener, channel_options options,
                                  channel_handler handler, serve_options serving) {
  const server_plan plan{options, std::move(handler), serving, &listener->shortages()};
  dispatcher take_peers{std::move(listener), plan};
  co_await with_scope(take_peers);
  co_return take_peers.outcome;
}

}  // namespace adverb::detail
