#include <adverb/net/rpc_server.hpp>
#include <adverb/runtime/internal/rare_state.hpp>
#include <adverb/runtime/log.hpp>
#include <adverb/runtime/scope.hpp>
#include <adverb/runtime/semaphore.hpp>
#include <adverb/runtime/stop.hpp>

#include <fmt/format.h>

#include <vector>

#include "channel/channel_state.hpp"
#include "channel/server/handler_exception.hpp"
#include "rpc_wire.hpp"

namespace adverb {

/// One connection's calls.
class detail::rpc_session : pinned {
 public:
  rpc_session(const rpc_server& server, channel& peer) noexcept
      : server_(server), peer_(peer), call_permits_(server.options_.max_calls) {}

  /// Reads requests until there are no more.
  task<void> operator()(scope& calls) {
    for (;;) {
      result<message> next = co_await peer_.receive();
      if (next == errc::cancelled) {
        if (std::exchange(draining_, true) || open_calls() == 0) co_return;
        // The open calls must still hear of cancels, and of the connection's end.
        channel_state::of(peer_).reader().drain(false);
        continue;
      }
      if (!next) co_return calls.request_stop();
      if (const std::optional<call_header> header = call_header::decode(next->bytes())) {
        if (!claim(header->id)) continue;
        // This holds back only a client that reuses a slot before it has had the reply.
        const result<void> admitted = co_await call_permits_.acquire();
        if (!admitted) co_return;
        calls.spawn(answer(*header, std::move(*next), draining_));
      } else {
        take_cancels(next->bytes());
      }
    }
  }

 private:
  struct slot {
    std::uint32_t id = 0;
    bool taken = false;
    bool cancelled = false;
    stop_boundary* running = nullptr;
  };

  /// Handlers don't start while this much of their replies waits for the client.
  static constexpr std::size_t most_unsent_bytes = std::size_t{64} << 20U;

  [[nodiscard]] std::size_t open_calls() const noexcept {
    return server_.options_.max_calls - call_permits_.available();
  }

  bool claim(std::uint32_t id) {
    const std::uint32_t index = id % max_call_slots;
    if (index < server_.options_.max_calls && index >= slots_.size()) slots_.resize(index + 1);
    if (index < slots_.size() && !slots_[index].taken) {
      slots_[index] = {.id = id, .taken = true};
      return true;
    }
    channel_state::of(peer_).on_violation("the client made a call in a slot that is not free");
    return false;
  }

  void take_cancels(std::span<const std::byte> bytes) noexcept {
    do {
      const std::optional<short_header> header = short_header::decode(bytes);
      if (!header || header->kind != rpc_kind::cancel) {
        return channel_state::of(peer_).on_violation("the client sent neither a call nor a cancel");
      }
      // The call may have ended meanwhile.
      const std::uint32_t index = header->id % max_call_slots;
      if (index < slots_.size() && slots_[index].id == header->id) {
        slots_[index].cancelled = true;
        if (slots_[index].running != nullptr) {
          note_rare_state("handler stopped by a cancel");
          slots_[index].running->request_stop();
        }
      }
      bytes = bytes.subspan(short_header::wire_size);
    } while (!bytes.empty());
  }

  task<result<message>> run_handler(call_header header, message request) {
    const std::string_view method =
        request.text().substr(call_header::wire_size, header.method_size);
    const auto found = server_.handlers_.find(method);
    if (found == server_.handlers_.end()) {
      co_return error{errc::unsupported}.with_cause(fmt::format("there is no method {:?}", method));
    }

    promise_base* const self = co_await this_promise{};
    stop_boundary boundary{*self, duration::zero()};
    if (slots_[header.id % max_call_slots].cancelled) boundary.request_stop();
    slots_[header.id % max_call_slots].running = &boundary;
    std::optional<time_point> deadline;
    if (header.timeout_ns <= std::numeric_limits<std::int64_t>::max()) {
      const std::chrono::nanoseconds timeout{header.timeout_ns};
      deadline = deadline_after(timeout);
      boundary.stop_after(timeout);
    }

    // A copy, since the handler may let go of the request.
    const auto lent =
        request.bytes().subspan(call_header::wire_size + method.size(), header.grants_size());
    const std::vector<std::byte> grants(lent.begin(), lent.end());
    rpc_context context{peer_, states_, grants, deadline};
    request.remove_prefix(header.request_offset());
    result<message> reply = error{errc::handler_failed};
    try {
      reply = co_await found->second(context, std::move(request));
    } catch (...) {
      reply = explain_handler_exception();
      log(reply.error().with_operation("answer a call of").with_peer(peer_.peer_address()));
    }
    slots_[header.id % max_call_slots].running = nullptr;
    if (boundary.expired() && reply == errc::cancelled) {
      note_rare_state("handler past its deadline");
      reply = reply.error().with_code(errc::timed_out);
    }
    co_return reply;
  }

  task<void> answer(call_header call, message request, bool too_late) {
    for (result<void> waited; waited && unsent_bytes_ > most_unsent_bytes;) {
      replies_went_.reset();
      waited = co_await replies_went_.wait();
    }
    result<message> reply = error{errc::disconnected, "it is stopping"};
    if (!too_late) reply = co_await run_handler(call, std::move(request));
    slots_[call.id % max_call_slots] = {};
    if (reply) {
      const auto header = short_header{rpc_kind::reply, call.id}.encode();
      const std::array<std::span<const std::byte>, 2> parts{header, reply->bytes()};
      unsent_bytes_ += reply->size();
      const result<void> sent = co_await peer_.send(parts);
      unsent_bytes_ -= reply->size();
      if (unsent_bytes_ <= most_unsent_bytes / 2) replies_went_.set();
      if (sent == errc::too_large) reply = sent.error().with_operation("send the reply to");
    }
    if (!reply) co_await send_failure(call.id, reply.error());
    call_permits_.release();
    if (draining_ && open_calls() == 0) channel_state::of(peer_).reader().drain(true);
  }

  task<void> send_failure(std::uint32_t id, const error& failure) {
    const auto header = short_header{rpc_kind::failure, id, failure.code()}.encode();
    std::string text = failure.message();
    text.resize(
        std::min({text.size(), longest_error_text, peer_.max_message_bytes() - header.size()}));
    const std::array<std::span<const std::byte>, 2> parts{header, std::as_bytes(std::span{text})};
    static_cast<void>(co_await peer_.send(parts));
  }

  const rpc_server& server_;
  channel& peer_;
  semaphore call_permits_;
  std::vector<slot> slots_;
  connection_states states_;
  std::size_t unsent_bytes_ = 0;
  event replies_went_;
  bool draining_ = false;
};

std::optional<duration> rpc_context::time_left() const noexcept {
  if (!deadline_) return std::nullopt;
  return std::max(*deadline_ - now(), duration::zero());
}

remote_slice rpc_context::grant(std::size_t index) const noexcept {
  const remote_slice invalid = remote_slice{}.slice(0, 1);
  if (index >= grant_count()) return invalid;
  constexpr std::size_t size = remote_slice::wire_size;
  return remote_slice::decode(grants_.subspan(index * size, size)).value_or(invalid);
}

rpc_server::rpc_server(rpc_server_options options) : options_(options) {
  if (options.max_calls == 0 || options.max_calls > detail::max_call_slots) {
    throw exception{error{errc::invalid_argument, "make an RPC server"}.with_cause(
        "max_calls must be from 1 to 65536")};
  }
}

void rpc_server::handle(std::string method, handler action) {
  constexpr literal operation = "add a handler";
  if (method.size() > detail::longest_method) {
    throw exception{error{errc::too_large, operation}.with_cause("a method may have 255 bytes")};
  }
  const auto [place, added] = handlers_.try_emplace(std::move(method), std::move(action));
  if (!added) {
    throw exception{
        error{errc::already_exists, operation}.with_cause(fmt::format("{:?}", place->first))};
  }
}

task<void> rpc_server::operator()(channel peer) const {
  const duration patience = detail::channel_state::of(peer).handshake_timeout();
  const auto greeted = co_await with_timeout(
      patience, exchange_hellos(peer, detail::role::accepting, options_.max_calls));
  if (greeted) {
    detail::rpc_session session{*this, peer};
    co_await with_scope(session);
  } else if (greeted == errc::protocol_violation || greeted == errc::unsupported) {
    detail::log(greeted.error().with_operation("serve").with_peer(peer.peer_address()));
  }
}

}  // namespace adverb
