#include "dial.hpp"

#include <adverb/runtime/stop.hpp>

#include <string>

#include "resolver.hpp"
#include "transport_table.hpp"

namespace adverb::detail {
namespace {

/// Calls `attempt` with each of the peer's IP addresses until one succeeds, and notes which did.
template <class T>
task<result<T>> try_each_ip(const address& peer, const queue_pair_options& options,
                            task<result<T>> (*attempt)(socket_address, const queue_pair_options&),
                            socket_address& used) {
  if (peer.port() == 0) {
    co_return error{errc::invalid_address}.with_cause("port 0 is for listening");
  }
  const auto candidates = co_await resolve(peer);
  if (!candidates) co_return candidates.error();
  result<T> outcome =
      error{errc::invalid_address}.with_cause("the source and the peer differ in IP version");
  for (const socket_address& candidate : *candidates) {
    if (options.source && options.source->is_ipv6() != candidate.is_ipv6()) continue;
    used = candidate;
    outcome = co_await attempt(candidate, options);
    if (outcome || outcome == errc::cancelled) break;
  }
  co_return outcome;
}

class dialer {
 public:
  dialer(const queue_pair_setup& setup, const handshake& finish) noexcept
      : setup_(setup), finish_(finish) {}

  task<result<void>> call(const address& peer) {
    return peer.transport() ? call_by_scheme(peer) : call_best(peer);
  }

 private:
  task<result<std::unique_ptr<endpoint>>> reach(const address& peer) {
    const transport_calls& calls = calls_of(*peer.transport());
    if (calls.reach_name != nullptr) return calls.reach_name(peer.host());
    return try_each_ip(peer, setup_.options, calls.reach_ip, ip_);
  }

  task<result<void>> call_by_scheme(result<address> peer) {
    if (!peer) co_return peer.error();
    result<std::unique_ptr<endpoint>> reached = co_await reach(*peer);
    if (!reached) co_return reached.error();
    (*reached)->info.passed_over = passed_over_;
    result<queue_pair> connection = make_queue_pair(std::move(*reached), setup_);
    if (!connection) co_return connection.error();
    task<result<void>> finishing = finish_(std::move(*connection));
    co_return co_await finishing;
  }

  task<result<void>> call_best(const address& peer) {
    const result<transport_offer> offer =
        co_await try_each_ip(peer, setup_.options, inquire_by_tcp, ip_);
    if (!offer) co_return offer.error();
    const std::string over_tcp = with_scheme(transport::tcp, ip_);
    const std::string over_rdma = with_scheme(transport::rdma, ip_.with_port(offer->rdma_port));
    const std::string over_shm = "shm://" + offer->shm_name;

    std::optional<result<void>> outcome =
        co_await call_if_offered(transport::rdma, offer->no_rdma, over_rdma);
    if (!outcome) outcome = co_await call_if_offered(transport::shm, offer->no_shm, over_shm);
    if (!outcome) outcome = co_await call_by_scheme(address::parse(over_tcp));
    co_return *outcome;
  }

  /// Gives nothing if the next transport should have a try.
  task<std::optional<result<void>>> call_if_offered(transport way, absence why_not,
                                                    const std::string& where) {
    std::string reason{explain(why_not)};
    if (why_not == absence::none) {
      // A fabric that drops packets must leave time for the transports after it.
      const result<void> outcome =
          co_await with_timeout(setup_.options.timeout / 3, call_by_scheme(address::parse(where)));
      if (outcome || outcome == errc::cancelled || outcome == errc::rejected) co_return outcome;
      reason = outcome.error().with_operation("").with_peer("").with_remedy("").message();
      if (way == transport::shm && outcome == errc::refused) {
        reason = "the listener is on another host, in another network namespace or another user's";
      }
    }
    passed_over_ +=
        fmt::format("{}{}: {}", passed_over_.empty() ? "" : "; ", to_string(way), reason);
    co_return std::nullopt;
  }

  const queue_pair_setup& setup_;
  const handshake& finish_;
  socket_address ip_;
  std::string passed_over_;
};

}  // namespace

task<result<void>> dial(const address& peer, const queue_pair_setup& setup,
                        const handshake& finish) {
  const std::string name = peer.to_string();
  const activity doing{"connect to", &name};
  co_await describe_as{doing};
  dialer caller{setup, finish};
  result<void> outcome = setup.check();
  if (outcome) outcome = check_simulation_scope(peer.transport());
  if (outcome) outcome = co_await with_timeout(setup.options.timeout, caller.call(peer));
  if (!outcome) co_return outcome.error().with_operation("connect to").with_peer(name);
  co_return {};
}

}  // namespace adverb::detail
