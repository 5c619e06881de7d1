#include "rpc_session.hpp"

#include <adverb/runtime/detail/stop_boundary.hpp>
#include <adverb/runtime/internal/rare_state.hpp>
#include <adverb/runtime/log.hpp>
#include <adverb/runtime/sleep.hpp>

#include <fmt/format.h>

#include <limits>

#include "channel/channel_state.hpp"
#include "channel/server/handler_exception.hpp"

namespace adverb::detail {

/// Lives in the frame of the task that answers it, and is found through its slot.
struct rpc_session::open_call : pinned {
  open_call(std::vector<slot>& all, const call_header& asked, promise_base& task)
      : slots(all), header(asked), stop(std::in_place, task, duration::zero()) {
    slot& own = own_slot();
    own.call = this;
    overtaken_by_cancel = own.unmatched_cancel == header.id;
    own.unmatched_cancel.reset();
  }
  ~open_call() {
    if (own_slot().call == this) own_slot().call = nullptr;
  }

  [[nodiscard]] slot& own_slot() const noexcept { return slots[header.id % max_call_slots]; }

  std::vector<slot>& slots;
  const call_header& header;
  /// What a cancel and the deadline stop. It goes before a send that must not be stopped.
  std::optional<stop_boundary> stop;
  const method_entry* method = nullptr;
  std::size_t request_bytes = 0;
  /// The client may have the answer, and reuse the slot, before the send returns.
  bool answered = false;
  bool overtaken_by_cancel = false;
};

/// A task has it until it first waits for anything but a request.
class rpc_session::reader_role {
 public:
  template <class Work>
  struct watched_await : std::suspend_always {
    watched_await(reader_role& owner, Work& awaited) noexcept : role(owner), work(awaited) {}

    template <class Promise>
    bool await_suspend(std::coroutine_handle<Promise> coroutine) noexcept {
      const bool waits = work.await_suspend(coroutine);
      if (waits && role.held()) std::exchange(role.session_, nullptr)->spawn_reader();
      return waits;
    }
    auto await_resume() { return work.await_resume(); }

    reader_role& role;
    Work& work;
  };

  explicit reader_role(rpc_session& session) noexcept : session_(&session) {}

  [[nodiscard]] bool held() const noexcept { return session_ != nullptr; }

  /// Awaits `work`, and passes the role on if that suspends.
  template <class Work>
  watched_await<Work> pass_on_during(Work& work) noexcept {
    return {*this, work};
  }

 private:
  rpc_session* session_;
};

rpc_session::rpc_session(const rpc_server& server, channel& peer) noexcept
    : server_(server),
      peer_(peer),
      small_reply_bytes_(std::min<std::uint64_t>(
          reply_backlog::small_reply_bytes, peer.max_message_bytes() - short_header::wire_size)),
      call_permits_(server.options_.max_calls) {}

// Flattened, since g++ inlines little into a coroutine. What is rare is kept out of line.
// NOLINTNEXTLINE(readability-function-cognitive-complexity): a call's steps share this one frame.
[[gnu::flatten]] task<void> rpc_session::read_and_answer(bool yields_first) {
  if (yields_first) co_await yield();
  promise_base* const self = co_await this_promise{};
  message_receive<message> receive = peer_.receive();
  for (reader_role role{*this}; role.held();) {
    // The request, and later the reply.
    result<message> content = co_await receive;
    if (!content) co_return on_receive_failed(content.error());
    const std::optional<call_header> header = call_header::decode(content->bytes());
    if (!header) {
      take_cancels(content->bytes());
      continue;
    }
    if (!check_slot(header->id)) continue;
    if (!call_permits_.try_acquire()) [[unlikely]] {
      // This holds back only a client that reuses a slot before it has had the reply.
      const result<void> acquired = co_await call_permits_.acquire();
      if (!acquired) co_return;
    }

    open_call call{slots_, *header, *self};
    call.method = find_method(header->method_in(content->bytes()));
    call.request_bytes = content->size();
    if (!may_start(call)) [[unlikely]] {
      task<result<void>> admission = admit(call, header->method_in(content->bytes()));
      const result<void> admitted = co_await role.pass_on_during(admission);
      if (!admitted) content = admitted.error();
    }

    if (content) [[likely]] {
      // A copy, since the handler may let go of the request.
      message grants;
      if (header->grant_count > 0) grants = message::copy_of(header->grants_in(content->bytes()));
      rpc_context context{peer_, states_, grants.bytes(), start_deadline(call)};
      content->remove_prefix(header->request_offset());
      try {
        task<result<message>> handling = call.method->second(context, std::move(*content));
        content = co_await role.pass_on_during(handling);
      } catch (...) {
        content = report_exception();
      }
    }

    call.answered = true;
    if (content && content->size() <= small_reply_bytes_) [[likely]] {
      call.stop.reset();
      const auto wire = short_header{rpc_kind::reply, header->id}.encode();
      const std::array<std::span<const std::byte>, 2> parts{wire, content->bytes()};
      message_send send = peer_.send(parts);
      static_cast<void>(co_await role.pass_on_during(send));
    } else if (content) {
      task<result<void>> sending = send_large_reply(call, *content);
      const result<void> sent = co_await role.pass_on_during(sending);
      if (!sent) content = sent.error();
    }
    if (!content) [[unlikely]] {
      task<void> sending = send_failure(header->id, content.error(), call.stop->expired());
      call.stop.reset();
      co_await role.pass_on_during(sending);
    }
    end_call();
  }
}

[[gnu::noinline]] void rpc_session::spawn_reader() noexcept {
  // A reader that has used up its share of the turn must not get another through its successor.
  tasks_->spawn(read_and_answer(!scheduler::running().may_continue()));
}

[[gnu::noinline]] void rpc_session::on_receive_failed(const error& reason) {
  if (reason != errc::cancelled) return tasks_->request_stop();
  if (std::exchange(draining_, true) || open_calls() == 0) return;
  // The open calls must still hear of cancels, and of the connection's end.
  channel_state::of(peer_).reader().drain(false);
  spawn_reader();
}

[[gnu::noinline]] void rpc_session::take_cancels(std::span<const std::byte> bytes) {
  do {
    const std::optional<short_header> header = short_header::decode(bytes);
    if (!header || header->kind != rpc_kind::cancel) {
      return channel_state::of(peer_).on_violation("the client sent neither a call nor a cancel");
    }
    cancel(header->id);
    bytes = bytes.subspan(short_header::wire_size);
  } while (!bytes.empty());
}

void rpc_session::cancel(std::uint32_t id) {
  slot* const named = slot_of(id);
  if (named == nullptr) return;
  open_call* const call = named->call;
  if (call == nullptr || call->header.id != id) {
    named->unmatched_cancel = id;
  } else if (call->stop) {
    if (!call->answered) note_rare_state("handler stopped by a cancel");
    call->stop->request_stop();
  }
}

rpc_session::slot* rpc_session::slot_of(std::uint32_t id) {
  const std::uint32_t index = id % max_call_slots;
  if (index >= server_.options_.max_calls) return nullptr;
  if (index >= slots_.size()) slots_.resize(index + 1);
  return &slots_[index];
}

bool rpc_session::check_slot(std::uint32_t id) {
  const std::uint32_t index = id % max_call_slots;
  return (index < slots_.size() && slots_[index].call == nullptr) || check_unusual_slot(id);
}

[[gnu::noinline]] bool rpc_session::check_unusual_slot(std::uint32_t id) {
  const slot* const named = slot_of(id);
  if (named != nullptr && (named->call == nullptr || named->call->answered)) return true;
  channel_state::of(peer_).on_violation("the client made a call in a slot that is not free");
  return false;
}

const rpc_session::method_entry* rpc_session::find_method(std::string_view name) noexcept {
  const std::size_t hash =
      name.empty() ? 0 : name.size() + static_cast<unsigned char>(name.front());
  const method_entry*& recent = recent_methods_[hash % recent_methods_.size()];
  if (recent == nullptr || recent->first != name) [[unlikely]] {
    const auto found = server_.handlers_.find(name);
    recent = found != server_.handlers_.end() ? &*found : nullptr;
  }
  return recent;
}

[[gnu::noinline]] reply_backlog::account& rpc_session::account_of(const open_call& call) {
  return backlog_.account_of(call.method->first, call.request_bytes);
}

bool rpc_session::may_start(const open_call& call) {
  return call.method != nullptr && !draining_ && !call.overtaken_by_cancel &&
         (backlog_.admits_all() || backlog_.admits(account_of(call)));
}

[[gnu::noinline]] task<result<void>> rpc_session::admit(const open_call& call,
                                                        std::string_view method) {
  if (draining_) co_return error{errc::disconnected, "it is stopping"};
  if (call.overtaken_by_cancel) co_return error{errc::cancelled, "start the handler"};
  if (call.method == nullptr) {
    co_return error{errc::unsupported}.with_cause(fmt::format("there is no method {:?}", method));
  }
  const result<void> waited = co_await backlog_.wait_for_room(account_of(call));
  if (!waited) co_return waited.error().with_operation("wait for earlier replies");
  co_return {};
}

std::optional<time_point> rpc_session::start_deadline(open_call& call) {
  if (call.header.timeout_ns > std::numeric_limits<std::int64_t>::max()) return std::nullopt;
  const time_point deadline = deadline_after(std::chrono::nanoseconds{call.header.timeout_ns});
  call.stop->stop_at(deadline);
  return deadline;
}

[[gnu::noinline]] error rpc_session::report_exception() const {
  error failure = explain_handler_exception();
  log(failure.with_operation("answer a call of").with_peer(peer_.peer_address()));
  return failure;
}

[[gnu::noinline]] task<result<void>> rpc_session::send_large_reply(const open_call& call,
                                                                   const message& reply) {
  const auto wire = short_header{rpc_kind::reply, call.header.id}.encode();
  const std::array<std::span<const std::byte>, 2> parts{wire, reply.bytes()};
  const reply_backlog::entry unsent{backlog_, account_of(call), reply.size()};
  const result<void> sent = co_await peer_.send(parts);
  // After these two the client has had nothing, and the connection lives on.
  if (sent != errc::cancelled && sent != errc::too_large) co_return {};
  co_return sent.error().with_operation("send the reply to");
}

[[gnu::noinline]] task<void> rpc_session::send_failure(std::uint32_t id, error failure,
                                                       bool expired) {
  if (expired && failure == errc::cancelled) {
    note_rare_state("handler past its deadline");
    failure = failure.with_code(errc::timed_out);
  }
  const auto wire = short_header{rpc_kind::failure, id, failure.code()}.encode();
  std::string text = failure.message();
  text.resize(std::min({text.size(), longest_error_text, peer_.max_message_bytes() - wire.size()}));
  const std::array<std::span<const std::byte>, 2> parts{wire, std::as_bytes(std::span{text})};
  static_cast<void>(co_await peer_.send(parts));
}

void rpc_session::end_call() noexcept {
  call_permits_.release();
  if (draining_ && open_calls() == 0) channel_state::of(peer_).reader().drain(true);
}

}  // namespace adverb::detail
