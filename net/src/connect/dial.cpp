#include "dial.hpp"

#include <adverb/runtime/internal/backoff.hpp>
#include <adverb/runtime/stop.hpp>

#include <algorithm>

#include "address_race.hpp"
#include "dialer.hpp"
#include "resolver.hpp"
#include "transport_check.hpp"

namespace adverb::detail {
namespace {

/// Whether the name's other addresses are of no interest any more.
bool is_final(const result<void>& outcome) noexcept {
  return outcome || outcome == errc::rejected || !may_pass(outcome.error());
}

task<result<void>> dial_once(const address& peer, const queue_pair_setup& setup,
                             const handshake& finish, std::optional<device>& unprepared) {
  dialer caller{setup, finish};
  task<result<void>> calling =
      peer.transport() ? caller.call_by_scheme(peer) : call_by_best_transport(caller, peer);
  const result<void> outcome = co_await with_timeout(setup.options.timeout, std::move(calling));
  if (outcome == errc::timed_out) unprepared = caller.unprepared;
  co_return outcome;
}

}  // namespace

task<result<std::vector<socket_address>>> dialer::candidates_for(const address& peer) const {
  const queue_pair_options& options = setup.options;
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

task<result<void>> dialer::call_by_scheme(result<address> peer) {
  if (!peer) co_return peer.error();
  const transport_calls& calls = calls_of(*peer->transport());
  if (calls.reach_name == nullptr) co_return co_await call_by_ip(*peer, calls);
  result<std::unique_ptr<endpoint>> reached = co_await calls.reach_name(peer->host());
  if (!reached) co_return reached.error();
  task<result<void>> finishing = finish(std::move(*reached));
  co_return co_await finishing;
}

task<result<void>> dialer::call_by_ip(const address& peer, const transport_calls& calls) {
  auto candidates = co_await candidates_for(peer);
  if (!candidates) co_return candidates.error();
  std::optional<socket_address> silent;
  const std::optional<socket_address>& source = setup.options.source;
  const bool chooses_port = calls.way == transport::rdma && (!source || source->port() == 0);
  result<void> outcome = error{errc::address_in_use};
  for (int left = chooses_port ? most_chosen_ports : 1; left > 0 && outcome == errc::address_in_use;
       --left) {
    task<result<void>> calling = call_in_turn(*candidates, calls, silent);
    outcome = co_await calling;
  }
  if (!silent || is_final(outcome)) co_return outcome;
  // No other address did better, so it may be a slow listener's.
  std::vector<socket_address> last(1, *silent);
  co_return co_await call_in_turn(std::move(last), calls, silent);
}

task<result<void>> dialer::call_in_turn(std::vector<socket_address> candidates,
                                        const transport_calls& calls,
                                        std::optional<socket_address>& silent) {
  for (result<void> outcome;;) {
    address_race<std::unique_ptr<endpoint>> race{calls.reach_ip, setup};
    result<std::unique_ptr<endpoint>> reached = co_await race.run(candidates);
    if (!reached) {
      const bool says_more = outcome || reached == errc::cancelled;
      co_return says_more ? reached.error() : outcome.error();
    }
    std::erase(candidates, race.winner());
    task<result<void>> finishing = finish(std::move(*reached));
    if (calls.way != transport::rdma || candidates.empty()) co_return co_await finishing;

    // Only rdma_cm's handshake tells whether anybody listens. Two at once could both succeed.
    const duration share = time_left() / (std::ssize(candidates) + 1);
    outcome = co_await with_timeout(share, std::move(finishing));
    if (is_final(outcome)) co_return outcome;
    if (outcome == errc::timed_out && !silent) silent = race.winner();
  }
}

task<result<void>> dialer::finish(std::unique_ptr<endpoint> reached) {
  reached->info.passed_over = passed_over;
  const device on = reached->info.local_device;
  const result<void> prepared = co_await prepare_domain(setup, on);
  if (prepared == errc::cancelled) unprepared = on;
  if (!prepared) co_return prepared;
  task<result<queue_pair>> making = make_queue_pair_off_reactor(std::move(reached), setup);
  result<queue_pair> connection = co_await making;
  if (!connection) co_return connection.error();
  task<result<void>> finishing = finish_(std::move(*connection));
  co_return co_await finishing;
}

task<result<void>> dial(const address& peer, const queue_pair_setup& setup,
                        const handshake& finish) {
  const std::string name = peer.to_string();
  const activity doing{"connect to", &name};
  co_await describe_as{doing};
  std::optional<device> unprepared;
  result<void> outcome = setup.check();
  if (outcome) outcome = co_await check_transport(peer.transport(), setup);
  if (outcome) outcome = co_await dial_once(peer, setup, finish, unprepared);
  // Registering a large domain can take longer than any handshake may, and happens once.
  if (unprepared) outcome = co_await prepare_domain(setup, *unprepared);
  if (unprepared && outcome) outcome = co_await dial_once(peer, setup, finish, unprepared);
  if (!outcome) co_return outcome.error().with_operation("connect to").with_peer(name);
  co_return {};
}

}  // namespace adverb::detail
