#include <adverb/net/channel_listener.hpp>
#include <adverb/net/rpc_server.hpp>
#include <adverb/runtime/internal/out_of_memory.hpp>
#include <adverb/runtime/scope.hpp>
#include <adverb/runtime/stop.hpp>

#include <fmt/format.h>

#include "channel/channel_state.hpp"
#include "rpc_session.hpp"
#include "rpc_wire.hpp"

namespace adverb {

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

task<result<void>> rpc_context::reserve_reply(std::size_t bytes) {
  return detail::or_out_of_memory("reserve a reply",
                                  [&] { return call_.session.reserve_reply(call_, bytes); });
}

rpc_server::rpc_server(rpc_server_options options)
    : options_(options),
      own_budget_(std::make_shared<detail::memory_budget>(
          serve_options{}.memory_bytes, std::make_shared<detail::shortage_log>())) {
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
  const auto [place, added] =
      handlers_.try_emplace(std::move(method), rpc_server::method{std::move(action)});
  if (!added) {
    throw exception{error{errc::already_exists, operation}.with_cause("{:?}", place->first)};
  }
}

task<void> rpc_server::operator()(channel peer) const {
  detail::channel_state& state = detail::channel_state::of(peer);
  state.let_messages_overtake();
  state.let_transfers_take_turns();
  if (state.account().budget() == nullptr) state.join(own_budget_);
  const duration patience = state.handshake_timeout();
  try {
    const auto greeted = co_await with_timeout(
        patience, exchange_hellos(peer, detail::role::accepting, options_.max_calls));
    if (greeted) {
      detail::rpc_session session{*this, peer};
      co_await with_scope(session);
    } else if (greeted == errc::protocol_violation || greeted == errc::unsupported ||
               greeted == errc::out_of_resources) {
      state.report(greeted.error().with_operation("serve"));
    }
  } catch (const std::bad_alloc&) {
    state.abort_for_lack_of_memory();
  }
}

}  // namespace adverb
