#include <adverb/runtime/stop.hpp>

#include "rpc_client_state.hpp"

namespace adverb {
namespace {

using detail::rpc_client_state;

task<result<rpc_client>> greet_server(task<result<channel>> connecting, duration timeout) {
  result<channel> server = co_await connecting;
  if (!server) co_return server.error();
  const result<std::uint32_t> max_calls =
      co_await with_timeout(timeout, exchange_hellos(*server, detail::role::connecting, 0));
  if (!max_calls) {
    co_return max_calls.error().with_operation("connect to").with_peer(server->peer_address());
  }
  co_return rpc_client{detail::make_counted<rpc_client_state>(std::move(*server), *max_calls)};
}

/// Gives the grants as they go on the wire.
result<std::vector<std::byte>> expose_all(channel& server, std::span<const lent_memory> lent,
                                          std::vector<grant>& grants) {
  std::vector<std::byte> wire;
  for (const lent_memory& each : lent) {
    result<grant> made = rpc_client_state::expose(server, each);
    if (!made) return made.error();
    const auto described = made->remote().encode();
    wire.insert(wire.end(), described.begin(), described.end());
    grants.push_back(std::move(*made));
  }
  return wire;
}

detail::call_header header_for(std::uint32_t id, std::string_view method, std::size_t grants,
                               std::optional<time_point> deadline) noexcept {
  detail::call_header header{static_cast<std::uint8_t>(method.size()),
                             static_cast<std::uint8_t>(grants), id};
  if (deadline) {
    const std::chrono::nanoseconds left = std::max(*deadline - now(), duration::zero());
    header.timeout_ns = static_cast<std::uint64_t>(left.count());
  }
  return header;
}

error with_context(rpc_client_state& client, const error& failure) {
  return failure.with_operation("call").with_peer(client.connection().peer_address());
}

task<result<message>> make_call(detail::counted_ptr<rpc_client_state> client,
                                std::string_view method, std::span<const std::byte> request,
                                std::span<const lent_memory> lent,
                                std::optional<time_point> deadline) {
  if (method.size() > detail::longest_method || lent.size() > detail::most_grants) {
    co_return with_context(*client, error{errc::too_large}.with_cause(
                                        "a call may have 255 grants, and a method of 255 bytes"));
  }
  const detail::activity doing{"call", &client->connection().peer_address()};
  co_await detail::describe_as{doing};
  result<void> step = co_await client->call_permits().acquire();
  if (!step) co_return with_context(*client, step.error());
  if (client->failure()) {
    client->call_permits().release();
    co_return with_context(*client, *client->failure());
  }

  rpc_client_state::open_call call;
  const std::uint32_t id = client->open(call);
  const result<std::vector<std::byte>> grants = expose_all(client->connection(), lent, call.grants);
  if (grants) {
    const auto header = header_for(id, method, lent.size(), deadline).encode();
    const std::array<std::span<const std::byte>, 4> parts{header, std::as_bytes(std::span{method}),
                                                          *grants, request};
    step = co_await client->connection().send(parts);
  } else {
    step = grants.error();
  }
  if (!step) {
    client->retract(id);
    co_return with_context(*client, step.error());
  }

  step = co_await call.answered.wait();
  if (!call.outcome) client->cancel(id);
  for (grant& each : call.grants) static_cast<void>(co_await each.revoke());
  if (!call.outcome) client->abandon(id);

  if (call.outcome && *call.outcome) co_return std::move(*call.outcome);
  if (!step) co_return with_context(*client, step.error());
  // Only the caller's own stop request is a cancellation to it.
  const error& failure = call.outcome->error();
  co_return with_context(
      *client, failure == errc::cancelled ? failure.with_code(errc::remote_failure) : failure);
}

task<result<message>> make_timed_call(detail::counted_ptr<rpc_client_state> client,
                                      std::string_view method, std::span<const std::byte> request,
                                      call_options options) {
  const time_point deadline = detail::deadline_after(*options.timeout);
  co_return co_await with_timeout(
      *options.timeout, make_call(std::move(client), method, request, options.grants, deadline));
}

}  // namespace

task<result<rpc_client>> rpc_client::connect(std::string_view to, const channel_options& options) {
  return greet_server(adverb::channel::connect(to, options), options.connection.timeout);
}

task<result<message>> rpc_client::call(std::string_view method, std::span<const std::byte> request,
                                       call_options options) {
  if (options.timeout) return make_timed_call(state_.share(), method, request, options);
  return make_call(state_.share(), method, request, options.grants, std::nullopt);
}

channel& rpc_client::channel() const noexcept { return state_->connection(); }

}  // namespace adverb
