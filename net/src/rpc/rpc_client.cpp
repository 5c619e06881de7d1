#include <adverb/runtime/internal/out_of_memory.hpp>
#include <adverb/runtime/stop.hpp>

#include "part_list.hpp"
#include "rpc_client_state.hpp"

namespace adverb {
namespace {

using detail::open_call;
using detail::rpc_client_state;

task<result<rpc_client>> greet_server(task<result<channel>> connecting, duration timeout) {
  result<channel> server = co_await connecting;
  if (!server) co_return server.error();
  channel_control{*server}.let_messages_overtake();
  const result<detail::rpc_terms> terms =
      co_await with_timeout(timeout, exchange_hellos(*server, detail::role::connecting, 0));
  if (!terms) {
    error failure = terms.error();
    if (failure == errc::end_of_stream) {
      failure = error{errc::disconnected}.with_cause("the server closed the connection");
    }
    co_return failure.with_operation("connect to").with_peer(server->peer_address());
  }
  co_return rpc_client{detail::make_counted<rpc_client_state>(std::move(*server), *terms)};
}

task<result<void>> expose_each(channel_control& server, std::span<const lent_memory> lent,
                               open_call& call) {
  // A grant that is dropped before the call has it would end the connection.
  call.lent = std::make_unique<detail::call_grants>();
  call.lent->grants.reserve(lent.size());
  call.lent->wire.reserve(lent.size() * remote_slice::wire_size);
  for (const lent_memory& each : lent) {
    result<grant> made = co_await server.expose_for_message(each);
    if (!made) co_return made.error();
    const auto described = made->remote().encode();
    call.lent->wire.insert(call.lent->wire.end(), described.begin(), described.end());
    call.lent->grants.push_back(std::move(*made));
  }
  co_return {};
}

[[gnu::noinline]] task<result<void>> expose_all(channel_control& server,
                                                std::span<const lent_memory> lent,
                                                open_call& call) noexcept {
  return detail::or_out_of_memory("", [&] { return expose_each(server, lent, call); });
}

task<result<void>> revoke_each(open_call& call) {
  for (grant& each : call.lent->grants) static_cast<void>(co_await each.revoke());
  co_return {};
}

/// Without memory to wait in, the grants are revoked by force as the call returns.
[[gnu::noinline]] task<result<void>> revoke_all(open_call& call) noexcept {
  return detail::or_out_of_memory("", [&call] { return revoke_each(call); });
}

detail::call_header header_for(std::uint32_t id, std::string_view method, std::size_t grants,
                               const time_point* deadline) noexcept {
  return {detail::rpc_kind::call, static_cast<std::uint8_t>(method.size()),
          static_cast<std::uint8_t>(grants), id, detail::timeout_until(deadline)};
}

[[gnu::noinline]] error with_context(rpc_client_state& client, const error& failure) {
  return failure.with_operation("call").with_peer(client.connection().peer_address());
}

/// For a call that the server never heard of.
[[gnu::noinline]] error as_unsent(rpc_client_state& client, const error& failure) {
  return with_context(client, failure).with_attachment(not_executed{});
}

task<result<message>> fail_once_revoked(open_call& call, error why) {
  if (call.lent) static_cast<void>(co_await revoke_all(call));
  co_return why;
}

[[gnu::noinline]] task<result<message>> retract(rpc_client_state& client, open_call& call,
                                                const error& why) {
  client.retract(call.id);
  return fail_once_revoked(call, as_unsent(client, why));
}

/// For a call that the server has had, and that has no reply.
[[gnu::noinline]] error failure_of(rpc_client_state& client, const open_call& call) {
  if (!call.outcome) client.abandon(call.id);
  if (call.stopped()) return with_context(client, errc::cancelled);
  return with_context(client, detail::as_callers_error(call.outcome->error()));
}

bool is_within_limits(std::string_view method, std::size_t grants) noexcept {
  return method.size() <= detail::longest_method && grants <= detail::most_grants;
}

/// Waits for a permit, or gives the reason why the call can't be made.
[[gnu::noinline]] task<result<void>> admit(rpc_client_state& client, bool within_limits) {
  if (!within_limits) {
    co_return error{errc::too_large}.with_cause(
        "a call may have 255 grants, and a method of 255 bytes");
  }
  co_return co_await client.admit();
}

using request_bytes = std::span<const std::byte>;

task<result<void>> send_gathered(channel& server, detail::message_parts headers,
                                 detail::message_parts request) {
  const detail::part_list whole{headers, request};
  co_return co_await server.send(whole.parts());
}

/// `parts` has the header and the method, and room for the grants and the request.
auto send_call(channel& server, std::array<request_bytes, 4>& parts, const open_call& call,
               request_bytes request) noexcept {
  std::size_t count = 2;
  if (call.lent) parts[count++] = call.lent->wire;
  parts[count++] = request;
  return server.send(detail::message_parts{parts.data(), count});
}

task<result<void>> send_call(channel& server, std::array<request_bytes, 4>& parts,
                             const open_call& call, detail::message_parts request) noexcept {
  if (call.lent) parts[2] = call.lent->wire;
  return detail::or_out_of_memory(
      "", [&] { return send_gathered(server, std::span{parts}.first(3), request); });
}

// Flattened, since g++ inlines little into a coroutine. What is rare is kept out of line.
template <class Request>
[[gnu::flatten]] task<result<message>> make_call(detail::counted_ptr<rpc_client_state> client,
                                                 std::string_view method, Request request,
                                                 std::span<const lent_memory> lent,
                                                 const time_point* deadline) try {
  detail::promise_base* const self = co_await detail::this_promise{};
  const detail::stop_state& stop = self->adverb_stop_state();
  self->adverb_await_site.doing = &client->calling();
  if (!is_within_limits(method, lent.size()) || stop.requested() || !client->try_admit())
      [[unlikely]] {
    const result<void> admitted = co_await admit(*client, is_within_limits(method, lent.size()));
    if (!admitted) co_return as_unsent(*client, admitted.error());
  }

  open_call call;
  call.id = client->open_slot(&call);
  if (!lent.empty()) [[unlikely]] {
    const result<void> exposed = co_await expose_all(client->control(), lent, call);
    if (!exposed) co_return co_await retract(*client, call, exposed.error());
  }
  const auto header = header_for(call.id, method, lent.size(), deadline).encode();
  std::array<request_bytes, 4> parts{header, std::as_bytes(std::span{method})};
  const result<void> sent = co_await send_call(client->connection(), parts, call, request);
  if (!sent) co_return co_await retract(*client, call, sent.error());

  co_await call;
  if (!call.outcome) client->cancel(call.id);
  if (call.lent) static_cast<void>(co_await revoke_all(call));
  if (!call.outcome || !*call.outcome) co_return failure_of(*client, call);
  co_return std::move(*call.outcome);
} catch (const std::bad_alloc&) {
  co_return with_context(*client, detail::out_of_memory());
}

template <class Request>
[[gnu::noinline]] task<result<message>> make_timed_call(
    detail::counted_ptr<rpc_client_state> client, std::string_view method, Request request,
    call_options options) try {
  const time_point deadline = detail::deadline_after(*options.timeout);
  detail::promise_base* const self = co_await detail::this_promise{};
  detail::stop_boundary boundary{*self, duration::zero()};
  boundary.stop_at(deadline);
  result<message> reply =
      co_await make_call(std::move(client), method, request, options.grants, &deadline);
  if (boundary.expired() && reply == errc::cancelled) {
    co_return reply.error().with_code(errc::timed_out);
  }
  co_return reply;
} catch (const std::bad_alloc&) {
  co_return detail::out_of_memory("call");
}

template <class Request>
[[gnu::always_inline]] inline task<result<message>> start_call(
    const detail::counted_ptr<rpc_client_state>& client, std::string_view method, Request request,
    const call_options& options) try {
  if (options.timeout) return make_timed_call(client, method, request, options);
  return make_call(client, method, request, options.grants, nullptr);
} catch (const std::bad_alloc&) {
  return task<result<message>>{detail::no_frame{}};
}

}  // namespace

task<result<rpc_client>> rpc_client::connect(std::string_view to, const channel_options& options) {
  return detail::or_out_of_memory("connect", [&] {
    return greet_server(adverb::channel::connect(to, options), options.connection.timeout);
  });
}

task<result<message>> rpc_client::call(std::string_view method, std::span<const std::byte> request,
                                       call_options options) {
  return start_call(state_.share(), method, request, options);
}

task<result<message>> rpc_client::call_with_parts(std::string_view method,
                                                  detail::message_parts request,
                                                  call_options options) {
  return start_call(state_.share(), method, request, options);
}

result<void> rpc_client::status() const {
  if (const std::optional<error>& refusal = state_->refusal()) {
    return with_context(*state_.share(), *refusal);
  }
  return {};
}

void rpc_client::close_when_idle() && noexcept {
  const rpc_client going = std::move(*this);
  going.state_->outlive_handle();
}

channel& rpc_client::channel() const noexcept { return state_->connection(); }

}  // namespace adverb
