#include <adverb/net/address.hpp>
#include <adverb/net/connect.hpp>
#include <adverb/runtime/stop.hpp>
#include <adverb/verbs/detail/queue_pair_setup.hpp>

#include <vector>

#include "resolver.hpp"
#include "transport.hpp"

namespace adverb {
namespace {

using detail::endpoint;
using detail::queue_pair_setup;

error failure_to_reach(const address& peer, const error& failure) {
  return failure.with_operation("connect to").with_peer(peer.to_string());
}

/// Tries the peer's IP addresses in turn.
task<result<std::unique_ptr<endpoint>>> reach(const address& peer,
                                              const queue_pair_options& options) {
  if (peer.port() == 0)
    co_return error{errc::invalid_address}.with_cause("port 0 is for listening");
  const auto candidates = co_await detail::resolve(peer);
  if (!candidates) co_return candidates.error();
  const auto reach_one =
      peer.transport() == transport::rdma ? detail::reach_by_rdma : detail::reach_by_tcp;
  result<std::unique_ptr<endpoint>> reached =
      error{errc::invalid_address}.with_cause("the source and the peer differ in IP version");
  for (const socket_address& candidate : *candidates) {
    if (options.source && options.source->is_ipv6() != candidate.is_ipv6()) continue;
    reached = co_await reach_one(candidate, options);
    if (reached || reached == errc::cancelled) break;
  }
  co_return reached;
}

task<result<queue_pair>> prepare_to(result<address> peer, queue_pair_setup setup) {
  if (!peer) co_return peer.error().with_operation("connect");
  const result<void> checked = setup.check();
  if (!checked) co_return failure_to_reach(*peer, checked.error());
  auto reached = co_await with_timeout(setup.options.timeout, reach(*peer, setup.options));
  if (!reached) co_return failure_to_reach(*peer, reached.error());
  co_return detail::make_queue_pair(std::move(*reached), setup);
}

task<result<queue_pair>> connect_to(result<address> peer, queue_pair_setup setup,
                                    std::vector<std::byte> private_data) {
  const result<void> fits = detail::check_private_data(private_data, max_connect_private_data);
  if (peer && !fits) co_return failure_to_reach(*peer, fits.error());
  auto preparing = prepare_to(std::move(peer), std::move(setup));
  result<queue_pair> connection = co_await preparing;
  if (!connection) co_return connection;
  const result<void> established = co_await connection->establish(private_data);
  if (!established) co_return established.error();
  co_return connection;
}

}  // namespace

task<result<queue_pair>> prepare_connection(std::string_view to,
                                            const queue_pair_options& options) {
  return prepare_to(address::parse(to), queue_pair_setup{options});
}

task<result<queue_pair>> connect(std::string_view to, const queue_pair_options& options,
                                 std::span<const std::byte> private_data) {
  return with_timeout(options.timeout, connect_to(address::parse(to), queue_pair_setup{options},
                                                  {private_data.begin(), private_data.end()}));
}

}  // namespace adverb
