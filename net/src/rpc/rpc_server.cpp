#include <adverb/net/channel_listener.hpp>
#include <adverb/net/rpc_server.hpp>
#include <adverb/runtime/internal/out_of_memory.hpp>
#include <adverb/runtime/scope.hpp>
#include <adverb/runtime/stop.hpp>

#include <fmt/format.h>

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
    : options_(options), own_budget_(serve_options{}.memory_bytes) {
  constexpr literal operation = "make an RPC server";
  if (options.max_calls == 0 || options.max_calls > detail::max_call_slots) {
    throw exception{
        error{errc::invalid_argument, operation}.with_cause("max_calls must be from 1 to 65536")};
  }
  const result<void> valid = detail::check_window(options.stream_window_bytes);
  if (!valid) throw exception{valid.error().with_operation(operation)};
}

void rpc_server::handle(std::string method, handler action) {
  add(std::move(method), {std::move(action)});
}

void rpc_server::handle_stream(std::string method, stream_handler action) {
  const auto run = [action = std::move(action)](rpc_context& context, message /*none*/) {
    return (*context.call_.stream)->run(action, context);
  };
  add(std::move(method), {run, true});
}

void rpc_server::add(std::string name, method added) {
  constexpr literal operation = "add a handler";
  if (name.size() > detail::longest_method) {
    throw exception{error{errc::too_large, operation}.with_cause("a method may have 255 bytes")};
  }
  const auto [place, is_new] = handlers_.try_emplace(std::move(name), std::move(added));
  if (!is_new) {
    throw exception{error{errc::already_exists, operation}.with_cause("{:?}", place->first)};
  }
}

task<void> rpc_server::operator()(channel peer) const {
  channel_control control{peer};
  control.let_messages_overtake();
  control.let_transfers_take_turns();
  channel_budget{peer}.join(own_budget_);
  const duration patience = control.handshake_timeout();
  try {
    const auto terms = co_await with_timeout(
        patience, exchange_hellos(peer, detail::role::accepting, options_.max_calls));
    if (terms) {
      detail::rpc_session session{*this, peer, *terms};
      co_await with_scope(session);
      co_await session.say_last_word();
    } else if (terms == errc::protocol_violation || terms == errc::unsupported ||
               terms == errc::out_of_resources || terms == errc::invalid_argument) {
      control.log(terms.error().with_operation("serve"));
    }
  } catch (const std::bad_alloc&) {
    detail::end_for_lack_of_memory(control);
  }
}

}  // namespace adverb
