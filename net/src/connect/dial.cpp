#include "dial.hpp"

#include <adverb/runtime/detail/timer.hpp>
#include <adverb/runtime/stop.hpp>

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "address_race.hpp"
#include "resolver.hpp"
#include "transport_table.hpp"

namespace adverb::detail {
namespace {

/// The peer's IP addresses that suit the source: at least one.
task<result<std::vector<socket_address>>> candidates_for(const address& peer,
                                                         const queue_pair_options& options) {
  const error invalid{errc::invalid_address};
  if (peer.port() == 0) co_return invalid.with_cause("port 0 is for listening");
  result<std::vector<socket_address>> found = co_await resolve(peer);
  if (!found || !options.source) co_return found;
  std::erase_if(*found, [&options](const socket_address& each) {
    return each.is_ipv6() != options.source->is_ipv6();
  });
  if (found->empty()) co_return invalid.with_cause("the source and the peer differ in IP version");
  co_return found;
}

/// Whether the name's other addresses are of no interest any more.
bool is_final(const result<void>& outcome) noexcept {
  return outcome || outcome == errc::rejected || !may_pass(outcome.error());
}

class dialer {
 public:
  dialer(const queue_pair_setup& setup, const handshake& finish) noexcept
      : setup_(setup), finish_(finish) {}

  task<result<void>> call(const address& peer) {
    return peer.transport() ? call_by_scheme(peer) : call_best(peer);
  }

 private:
  task<result<void>> call_by_scheme(result<address> peer) {
    if (!peer) co_return peer.error();
    const transport_calls& calls = calls_of(*peer->transport());
    if (calls.reach_name == nullptr) co_return co_await call_by_ip(*peer, calls);
    result<std::unique_ptr<endpoint>> reached = co_await calls.reach_name(peer->host());
    if (!reached) co_return reached.error();
    task<result<void>> finishing = finish(std::move(*reached));
    co_return co_await finishing;
  }

  task<result<void>> call_by_ip(const address& peer, const transport_calls& calls) {
    auto candidates = co_await candidates_for(peer, setup_.options);
    if (!candidates) co_return candidates.error();
    std::optional<socket_address> silent;
    result<void> outcome = co_await call_in_turn(std::move(*candidates), calls, silent);
    if (!silent || is_final(outcome)) co_return outcome;
    // No other address did better, so it may be a slow listener's.
    std::vector<socket_address> last(1, *silent);
    co_return co_await call_in_turn(std::move(last), calls, silent);
  }

  /// Notes the first address whose handshake was cut short for the sake of the others.
  task<result<void>> call_in_turn(std::vector<socket_address> candidates,
                                  const transport_calls& calls,
                                  std::optional<socket_address>& silent) {
    for (result<void> outcome;;) {
      address_race<std::unique_ptr<endpoint>> race{calls.reach_ip, setup_.options};
      result<std::unique_ptr<endpoint>> reached = co_await race.run(candidates);
      if (!reached) {
        const bool says_more = outcome || reached == errc::cancelled;
        co_return says_more ? reached.error() : outcome.error();
      }
      std::erase(candidates, race.winner());
      task<result<void>> finishing = finish(std::move(*reached));
      if (calls.way != transport::rdma || candidates.empty()) co_return co_await finishing;

      // Only rdma_cm's handshake tells whether anybody listens. Two at once could both succeed.
      const duration share = (deadline_ - now()) / (std::ssize(candidates) + 1);
      outcome = co_await with_timeout(share, std::move(finishing));
      if (is_final(outcome)) co_return outcome;
      if (outcome == errc::timed_out && !silent) silent = race.winner();
    }
  }

  task<result<void>> finish(std::unique_ptr<endpoint> reached) {
    reached->info.passed_over = passed_over_;
    result<queue_pair> connection = make_queue_pair(std::move(reached), setup_);
    if (!connection) co_return connection.error();
    task<result<void>> finishing = finish_(std::move(*connection));
    co_return co_await finishing;
  }

  task<result<void>> call_best(const address& peer) {
    const auto candidates = co_await candidates_for(peer, setup_.options);
    if (!candidates) co_return candidates.error();
    address_race<transport_offer> race{inquire_by_tcp, setup_.options};
    const result<transport_offer> offer = co_await race.run(*candidates);
    if (!offer) co_return offer.error();
    const socket_address& ip = race.winner();
    const std::string over_tcp = with_scheme(transport::tcp, ip);
    const std::string over_rdma = with_scheme(transport::rdma, ip.with_port(offer->rdma_port));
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
  time_point deadline_ = deadline_after(setup_.options.timeout);
  std::string passed_over_;
};

}  // namespace

bool may_pass(const error& failure) noexcept {
  constexpr std::array passing{errc::refused,        errc::rejected,        errc::unreachable,
                               errc::no_route,       errc::timed_out,       errc::disconnected,
                               errc::name_not_found, errc::out_of_resources};
  return std::ranges::find(passing, failure.code()) != passing.end();
}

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
