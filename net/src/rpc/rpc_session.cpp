#include "rpc_session.hpp"

#include <adverb/runtime/detail/stop_boundary.hpp>
#include <adverb/runtime/internal/handler_exception.hpp>
#include <adverb/runtime/internal/rare_state.hpp>
#include <adverb/runtime/sleep.hpp>

namespace adverb::detail {

namespace {

/// What an open call costs beside its request: its coroutine frames, or a small reply.
constexpr std::size_t call_overhead_bytes = reply_backlog::small_reply_bytes;

}  // namespace

void end_for_lack_of_memory(channel_control& peer) noexcept {
  peer.log(out_of_memory("serve"));
  peer.fail(out_of_memory());
}

/// A task has it until it first waits for anything but a request.
class rpc_session::reader_role {
 public:
  template <class Work>
  struct watched_await : std::suspend_always {
    watched_await(reader_role& owner, const served_call& its_call, Work& awaited) noexcept
        : role(owner), call(its_call), work(awaited) {}

    template <class Promise>
    bool await_suspend(std::coroutine_handle<Promise> coroutine) noexcept {
      const bool waits = work.await_suspend(coroutine);
      if (waits && role.held()) role.pass_on(call);
      return waits;
    }
    auto await_resume() { return work.await_resume(); }

    reader_role& role;
    const served_call& call;
    Work& work;
  };

  explicit reader_role(rpc_session& session) noexcept : session_(&session) {}

  [[nodiscard]] bool held() const noexcept { return session_ != nullptr; }

  /// Awaits `work`, and passes the role on if that suspends.
  template <class Work>
  watched_await<Work> pass_on_during(const served_call& call, Work& work) noexcept {
    return {*this, call, work};
  }

 private:
  [[gnu::noinline]] void pass_on(const served_call& call) noexcept {
    waiting_call_ = session_->set_aside(call);
    std::exchange(session_, nullptr)->spawn_reader();
  }

  rpc_session* session_;
  memory_charge waiting_call_;
};

rpc_session::rpc_session(const rpc_server& server, channel& peer, rpc_terms terms) noexcept
    : server_(server),
      peer_(peer),
      terms_(terms),
      small_reply_bytes_(std::min<std::uint64_t>(
          reply_backlog::small_reply_bytes, peer.max_message_bytes() - short_header::wire_size)),
      call_permits_(server.options_.max_calls),
      calls_(peer, server.options_.max_calls, terms.has(rpc_feature::streams)) {
  control_.survive_full_heap();
}

// Flattened, since g++ inlines little into a coroutine. What is rare is kept out of line.
// NOLINTNEXTLINE(readability-function-cognitive-complexity): a call's steps share this one frame.
[[gnu::flatten]] task<void> rpc_session::read_and_answer(bool yields_first) try {
  if (yields_first) co_await yield();
  promise_base* const self = co_await this_promise{};
  auto receive = peer_.receive();
  for (reader_role role{*this}; role.held();) {
    // The request, and later the reply.
    result<message> content = co_await receive;
    if (!content) [[unlikely]] {
      const bool goes_on = co_await go_on_after(content.error());
      if (!goes_on) co_return;
      continue;
    }
    const std::optional<call_header> header = call_header::decode(content->bytes());
    if (!header) {
      calls_.on_message(std::move(*content));
      continue;
    }
    if (!calls_.check_slot(header->id)) continue;
    if (!call_permits_.try_acquire()) [[unlikely]] {
      // This holds back only a client that reuses a slot before it has had the reply.
      const result<void> acquired = co_await call_permits_.acquire();
      if (!acquired) co_return;
    }

    served_call call{*this, calls_.slots(), *header, *self};
    call.method = find_method(header->method_in(content->bytes()));
    call.request_bytes = content->size();
    try {
      if (!may_start(call)) [[unlikely]] {
        task<result<void>> admission = admit(call, header->method_in(content->bytes()));
        const result<void> admitted = co_await role.pass_on_during(call, admission);
        if (!admitted) content = admitted.error();
      }
      if (content) [[likely]] {
        // A copy, since the handler may let go of the request.
        message grants;
        if (header->grant_count > 0) grants = message::copy_of(header->grants_in(content->bytes()));
        rpc_context context{call, peer_, states_, grants.bytes(), start_deadline(call)};
        content->remove_prefix(header->request_offset());
        call.handler_started = true;
        task<result<message>> handling = call.method->second.action(context, std::move(*content));
        content = co_await role.pass_on_during(call, handling);
      }
    } catch (...) {
      content = report_exception();
    }

    call.answered = true;
    if (content && content->size() <= small_reply_bytes_) [[likely]] {
      if (call.counted) [[unlikely]] {
        end_counting(call);
      }
      call.stop.reset();
      const auto wire = short_header{rpc_kind::reply, header->id}.encode();
      const std::array<std::span<const std::byte>, 2> parts{wire, content->bytes()};
      auto send = peer_.send(parts);
      static_cast<void>(co_await role.pass_on_during(call, send));
    } else if (content) {
      task<result<void>> sending = send_large_reply(call, *content);
      const result<void> sent = co_await role.pass_on_during(call, sending);
      if (!sent) content = sent.error();
    }
    if (!content) [[unlikely]] {
      task<void> sending = fail(call, content.error());
      // A client that is over its share, and does not read, is not read either.
      if (over_share_) {
        co_await sending;
      } else {
        co_await role.pass_on_during(call, sending);
      }
    }
    end_call();
  }
} catch (const std::bad_alloc&) {
  run_out_of_memory();
}

[[gnu::noinline]] void rpc_session::spawn_reader() noexcept try {
  // A reader that has used up its share of the turn must not get another through its successor.
  tasks_->spawn(read_and_answer(!scheduler::running().may_continue()));
} catch (const std::bad_alloc&) {
  run_out_of_memory();
}

memory_charge rpc_session::set_aside(const served_call& call) noexcept {
  const std::size_t request_bytes =
      call.request_bytes <= small_request_bytes ? call.request_bytes : 0;
  memory_charge charge = budget_.charge(call_overhead_bytes + request_bytes);
  over_share_ = budget_.is_over_share();
  return charge;
}

[[gnu::noinline]] void rpc_session::run_out_of_memory() noexcept {
  end_for_lack_of_memory(control_);
  stop_all_calls();
}

[[gnu::noinline]] task<bool> rpc_session::go_on_after(error failure) {
  const auto dropped = control_.take_dropped_head();
  if (!dropped) {
    on_receive_failed(failure);
    co_return false;
  }
  control_.log(failure);
  // A call begins as a cancel does, with its kind and its id.
  const short_header header = *short_header::decode(*dropped);
  if (header.kind != rpc_kind::call && header.kind != rpc_kind::open) {
    calls_.on_dropped(*dropped, failure);
  } else if (calls_.check_slot(header.id)) {
    co_await send_failure(header.id, failure.with_operation("take the request").with_peer(""),
                          false);
  }
  co_return true;
}

[[gnu::noinline]] void rpc_session::on_receive_failed(const error& reason) {
  if (reason != errc::cancelled) {
    calls_.end_streams(error{errc::disconnected}.with_cause("{}", reason));
    return stop_all_calls();
  }
  if (std::exchange(draining_, true) || open_calls() == 0) return;
  announce_drain();
  // The open calls must still hear of cancels, and of the connection's end.
  control_.set_draining(false);
  spawn_reader();
}

void rpc_session::stop_all_calls() noexcept {
  has_stopped_calls_ = true;
  tasks_->request_stop();
}

void rpc_session::announce_drain() {
  if (std::exchange(has_announced_drain_, true) || !terms_.has(rpc_feature::outcomes)) return;
  notices_.send(message::copy_of(short_header{rpc_kind::stopping, 0}.encode()));
}

// If this task was stopped, then so were answers, and so is this send.
task<void> rpc_session::say_last_word() {
  if (has_stopped_calls_ || !terms_.has(rpc_feature::outcomes)) co_return;
  const auto wire = short_header{rpc_kind::stopping, 0, {}, short_header::never_started}.encode();
  static_cast<void>(co_await peer_.send(wire));
}

[[gnu::noinline]] error rpc_session::report_exception() const noexcept {
  error failure = explain_handler_exception();
  control_.log(failure.with_operation("answer a call of"));
  return failure;
}

[[gnu::noinline]] void rpc_session::end_counting(served_call& call) noexcept {
  // A small reply always has room.
  static_cast<void>(call.counted->try_keep(0));
  call.counted.reset();
}

[[gnu::noinline]] task<result<void>> rpc_session::send_large_reply(served_call& call,
                                                                   const message& reply) {
  const auto wire = short_header{rpc_kind::reply, call.header.id}.encode();
  const std::array<std::span<const std::byte>, 2> parts{wire, reply.bytes()};
  if (!entry_of(call).try_keep(reply.size())) co_return report_over_share("keep the reply");
  const result<void> sent = co_await peer_.send(parts);
  // After these two the client has had nothing, and the connection lives on.
  if (sent != errc::cancelled && sent != errc::too_large) co_return {};
  co_return sent.error().with_operation("send the reply to");
}

// Not a coroutine, since only the task that owns the call's stop boundary may end it.
[[gnu::noinline]] task<void> rpc_session::fail(served_call& call, error failure) {
  if (failure == errc::cancelled && call.stop->expired()) {
    note_rare_state("handler past its deadline");
    failure = failure.with_code(errc::timed_out);
  }
  call.stream.reset();
  call.stop.reset();
  call.counted.reset();
  return send_failure(call.header.id, std::move(failure), call.handler_started);
}

task<void> rpc_session::send_failure(std::uint32_t id, error failure, bool handler_started) {
  short_header header{rpc_kind::failure, id};
  if (!handler_started) header.flags = short_header::never_started;
  const message answer =
      encode_failure(header, failure, terms_.has(rpc_feature::outcomes), peer_.max_message_bytes());
  static_cast<void>(co_await peer_.send(answer.bytes()));
}

void rpc_session::end_call() noexcept {
  call_permits_.release();
  if (draining_ && open_calls() == 0) control_.set_draining(true);
}

}  // namespace adverb::detail
