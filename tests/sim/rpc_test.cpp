#include <functional>

#include "party.hpp"
#include "support/channel_pair.hpp"

namespace adverb::test {
namespace {

task<result<message>> slow_echo(trial& run, rpc_context& /*call*/, message request) {
  const result<void> slept = co_await sleep_for(run.short_while());
  if (!slept) co_return slept.error();
  co_return request;
}

/// READs the first grant, and WRITEs it into the second.
task<result<message>> copy_grant(trial& run, rpc_context& call, message /*request*/) {
  const registered_slice memory = run.take(call.grant(0).size());
  result<work_completion> moved = co_await call.channel().read(memory, call.grant(0));
  co_await run.pause();
  if (moved) moved = co_await call.channel().write(memory, call.grant(1));
  run.retire(memory);
  if (!moved) co_return moved.error();
  co_return message{};
}

duration limit_of(const call_options& options) { return options.timeout.value_or(duration::max()); }

/// Many coroutines that call through one client.
class caller {
 public:
  static task<> visit(trial& run) {
    caller one{run};
    one.client_ = if_any(
        co_await one.party_.attempt(rpc_client::connect("sim://server", run.any_channel_options()),
                                    one.party_.late_handshake()));
    auto all = when_all(several(run, 8, &caller::make_calls, &one),
                        one.party_.destroy_if_doomed(one.client_));
    co_await all;
  }

 private:
  explicit caller(trial& run) : run_(run) {}

  task<> make_calls() {
    for (std::uint64_t left = run_.below(10); left > 0 && client_; --left) {
      call_options options;
      if (run_.one_in(6)) options.timeout = run_.short_while();
      task<> call = run_.one_in(3) ? lend(options) : echo(options);
      co_await call;
    }
  }

  task<> echo(call_options options) {
    const std::uint64_t seed = run_.below(8000);
    const registered_slice request = run_.take(run_.any_size());
    fill(request.bytes(), seed);
    const result<message> reply = co_await party_.attempt(
        client_->call("echo", request.bytes(), options), errc{}, limit_of(options));
    run_.check(!reply || same(reply->bytes(), request.bytes()), "a call gets its own reply");
    run_.retire(request);
  }

  task<> lend(call_options options) {
    const registered_slice source = run_.take(1 + run_.any_size());
    const registered_slice target = run_.take(source.size());
    fill(source.bytes(), source.size());
    std::array<lent_memory, 2> grants{{{source.bytes()}, {target.bytes(), access::remote_write}}};
    // Slices go by windows, and these spans by registrations.
    if (run_.one_in(2)) grants = {{{source}, {target, access::remote_write}}};
    options.grants = grants;
    const result<message> reply =
        co_await party_.attempt(client_->call("copy", "", options), errc{}, limit_of(options));
    run_.check(!reply || holds(target.bytes(), source.size()),
               "a handler's WRITE precedes its reply");
    run_.retire(source);
    run_.retire(target);
  }

  trial& run_;
  party party_{run_};
  std::optional<rpc_client> client_;
};

task<> calls(trial& run) {
  rpc_server methods{{.max_calls = 1U << run.below(6)}};
  methods.handle("echo", std::bind_front(slow_echo, std::ref(run)));
  methods.handle("copy", std::bind_front(copy_grant, std::ref(run)));
  co_await serving(run, methods, several(run, 3, caller::visit, std::ref(run)));
}

TEST_CASE("calls keep their promises for every seed") {
  for_each_seed(calls,
                {"call cancelled", "call retracted unsent", "cancel waits for credit",
                 "reply to an abandoned call", "handler stopped by a cancel",
                 "handler past its deadline", "grant never released", "grant revoked by force",
                 "partial message dropped", "peer silent", "window bound"});
}

}  // namespace
}  // namespace adverb::test
