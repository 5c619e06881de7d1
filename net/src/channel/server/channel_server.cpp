#include "channel_server.hpp"

#include <adverb/runtime/event.hpp>
#include <adverb/runtime/internal/fork.hpp>
#include <adverb/runtime/internal/handler_exception.hpp>
#include <adverb/runtime/internal/out_of_memory.hpp>
#include <adverb/runtime/internal/shortage_log.hpp>
#include <adverb/runtime/internal/virtual_time.hpp>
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

namespace adverb::detail {

/// What every reactor of a server reads, and none changes. In an unnamed namespace it would crash
/// g++ 16, since `run_on` keeps a pointer to a function that takes one.
struct server_plan {
  channel_options options;
  channel_handler handler;
  serve_options serving;
  std::shared_ptr<memory_budget> budget;
};

namespace {

/// Whether a handler's error is what `receive` reports when all is well. The same codes from
/// another source, such as the end of the drain period, mean that a reply may have been cut short.
bool is_normal_end(const error& failure, const channel_state& state, bool was_cancelled) noexcept {
  if (failure == errc::end_of_stream) return state.is_ending();
  return failure == errc::cancelled && state.is_server_stopping() && !was_cancelled;
}

task<void> run_handler(const server_plan& plan, counted_ptr<channel_state> state, event& finished) {
  result<void> outcome;
  try {
    channel peer{state};
    task<void> handling = plan.handler(peer, outcome);
    co_await handling;
  } catch (...) {
    outcome = explain_handler_exception().with_operation("serve");
  }
  const bool was_cancelled = co_await stop_requested();
  if (!outcome && !is_normal_end(outcome.error(), *state, was_cancelled)) {
    // The graceful close that the channel's destructor began would tell the peer that all is well.
    state->abort();
    state->report(outcome.error());
  }
  // The connection counts until it has ended, unless the handler has put the channel elsewhere.
  if (!state->has_handle()) static_cast<void>(co_await state->connection().wait_closed());
  finished.set();
}

task<void> drain_on_stop(counted_ptr<channel_state> state, event& finished) {
  const activity doing{};
  co_await describe_as{doing};
  const result<void> waited = co_await finished.wait();
  if (!waited) state->on_server_stopping();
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
    if (state != errc::cancelled) plan->budget->report(state.error());
    co_return;
  }
  (*state)->join(plan->budget);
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
    const activity doing{"accept on", &listener_->local_address()};
    co_await describe_as{doing};
    for (;;) {
      const result<void> waited = co_await listener_->until_ready();
      if (!waited) break;
      std::optional<result<connection_request>> request = listener_->try_take_request();
      if (request && !*request) {
        if (*request != errc::closed || listener_->is_inherited()) outcome = request->error();
        break;
      }
      if (request) dispatch(std::move(**request), peers);
    }
    listener_->close();
  }

  result<void> outcome;

 private:
  void dispatch(connection_request&& request, scope& peers) noexcept try {
    if (connections_ == plan_.serving.max_connections) {
      return reject_channel(std::move(request), plan_.options);
    }
    const auto idlest = static_cast<std::size_t>(std::ranges::min_element(loads_) - loads_.begin());
    peers.spawn(hand_over(idlest, std::move(request)));
    ++loads_[idlest];
    ++connections_;
  } catch (const std::bad_alloc&) {
    plan_.budget->report(out_of_memory("accept a connection"));
  }

  task<void> hand_over(std::size_t index, connection_request request) {
    try {
      if (const reactor_group* const group = plan_.serving.reactors) {
        static_cast<void>(co_await run_on((*group)[index], &attend, &plan_, std::move(request)));
      } else {
        co_await attend(&plan_, std::move(request));
      }
    } catch (const std::bad_alloc&) {
      plan_.budget->report(out_of_memory("accept a connection"));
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
  if (serving.reactors != nullptr && in_virtual_time()) {
    co_return error{errc::unsupported, "serve on a group of reactors"}
        .with_cause("a simulation has only one reactor")
        .with_remedy("leave serve_options::reactors null");
  }
  // A group outlives `serve`, so it takes no mail only in a child of `fork`.
  if (serving.reactors != nullptr && !(*serving.reactors)[0].post([] {})) {
    co_return inherited_error("serve on a group of reactors");
  }
  const server_plan plan{
      options, std::move(handler), serving,
      std::make_shared<memory_budget>(serving.memory_bytes, listener->shortages())};
  dispatcher take_peers{std::move(listener), plan};
  co_await with_scope(take_peers);
  co_return take_peers.outcome;
}

}  // namespace adverb::detail
