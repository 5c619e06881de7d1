// The client's search for a path among the ports of a transport list.

#include <adverb/runtime/event.hpp>
#include <adverb/runtime/internal/slow_call.hpp>
#include <adverb/runtime/scope.hpp>
#include <adverb/runtime/stop.hpp>

#include <netinet/tcp.h>

#include <chrono>
#include <deque>

#include "direct_endpoint.hpp"
#include "host_ports.hpp"
#include "path_probe.hpp"
#include "port_pairs.hpp"
#include "transport/transport.hpp"

namespace adverb::detail {
namespace {

constinit const unload_guard before_net_unloads;

/// Probes pairs of ports in order, each as soon as the one before has failed or has been silent for
/// a moment. The first that a packet crosses wins.
class path_search : pinned {
 public:
  path_search(inquiry& asked, const host_ports& own, const queue_pair_setup& setup)
      : asked_(asked), own_(own), setup_(setup) {
    const std::vector<port_pair> pairs = pair_ports(own.described, asked.listed.ports);
    untried_.assign(pairs.begin(), pairs.end());
  }

  task<result<port_pair>> operator()(scope& probes) {
    constexpr std::chrono::milliseconds head_start{250};
    // A probe that has begun gets its answer, so a slow host alone does not cost it RDMA.
    const time_point last_start = deadline_after(setup_.options.timeout / 4);
    for (std::size_t started = 0; !winner_;) {
      const bool may_start =
          !untried_.empty() && started < most_probes && (started == 0 || now() < last_start);
      if (!may_start && under_way_ == 0) co_return failure_;
      ended_.reset();
      if (may_start) {
        ++started;
        const result<bool> began = co_await begin_next(probes);
        if (!began) co_return began.error();
        if (!*began) continue;
      }
      const result<void> waited = co_await with_timeout(head_start, ended_.wait());
      if (waited == errc::cancelled) co_return waited.error();
    }
    probes.request_stop();
    co_return *winner_;
  }

 private:
  /// Says whether both ends have a queue pair for it. An error ends the search.
  task<result<bool>> begin_next(scope& probes) {
    const port_pair pair = untried_.front();
    untried_.pop_front();
    const auto create = [&] { return path_probe::create(own_.ports[pair.local], *setup_.fabric); };
    const result<std::shared_ptr<path_probe>> probe = co_await off_reactor(create);
    if (probe == errc::cancelled) co_return probe.error();
    if (!probe) co_return note_failure(pair, probe.error());

    setup_message::bytes wire =
        setup_message{setup_kind::probe, pair.remote, {}, (*probe)->address()}.encode();
    result<void> exchanged = co_await asked_.socket.write_all(wire);
    if (exchanged) exchanged = co_await asked_.socket.read_exactly(wire);
    if (!exchanged) co_return exchanged.error();
    const result<setup_message> answer = setup_message::decode(wire);
    if (!answer) co_return answer.error();
    if (answer->kind == setup_kind::reject) {
      co_return explain_rejection_data(answer->private_data).with_code(errc::refused);
    }
    if (answer->kind != setup_kind::probe_answer) {
      co_return error{errc::protocol_violation}.with_cause("the peer did not answer a probe");
    }
    if (answer->status == probe_status::no_path) {
      co_return note_failure(pair, error{errc::unreachable}.with_cause("the listener has no path"));
    }
    if (answer->status != probe_status::ready) {
      co_return note_failure(pair, error{errc::refused}.with_cause("the listener's device failed"));
    }
    probes.spawn(cross(pair, *probe, answer->address));
    ++under_way_;
    co_return true;
  }

  task<void> cross(port_pair pair, std::shared_ptr<path_probe> probe, queue_pair_address peer) {
    // It can wait a second for a neighbour, which a stop request need not.
    const auto connected = std::make_shared<result<void>>();
    auto connecting = run_slow_work([connected, probe, peer] { *connected = probe->connect(peer); },
                                    running_job::abandon);
    result<void> outcome = co_await connecting;
    if (outcome) outcome = *connected;
    if (outcome) outcome = co_await probe->cross();
    if (!outcome) {
      note_failure(pair, outcome.error());
    } else if (!winner_) {
      winner_ = pair;
    }
    --under_way_;
    ended_.set();
  }

  /// Keeps the first, which is that of the likeliest path. Gives false.
  bool note_failure(const port_pair& pair, const error& reason) {
    if (pair.is_expected_to_work && (reason == errc::timed_out || reason == errc::unreachable))
      untried_.push_back(pair);
    if (std::exchange(has_failed_, true)) return false;
    const rdma_port& near = own_.ports[pair.local];
    failure_ = error{errc::unreachable}.with_cause(
        "every path that was tried failed, the first from {} on {}:{} to {} ({})", near.gid,
        near.device.name(), near.number, asked_.listed.ports[pair.remote].gid,
        reason.with_operation("").with_peer(""));
    return false;
  }

  inquiry& asked_;
  const host_ports& own_;
  const queue_pair_setup& setup_;
  std::deque<port_pair> untried_;
  std::size_t under_way_ = 0;
  std::optional<port_pair> winner_;
  bool has_failed_ = false;
  error failure_ =
      error{errc::no_device}.with_cause("this host has no port on the listener's kind of fabric");
  event ended_;
};

/// The connection carries nothing from now on, and a firewall or NAT would forget it. The probes go
/// on for two hours, so that an outage of its network alone does not end the RDMA connection.
void keep_alive(const stream_socket& socket) noexcept {
  const auto set = [&socket](int level, int name, int value) {
    ::setsockopt(socket.native_handle(), level, name, &value, sizeof value);
  };
  set(IPPROTO_TCP, TCP_KEEPIDLE, 60);
  set(IPPROTO_TCP, TCP_KEEPINTVL, 60);
  set(IPPROTO_TCP, TCP_KEEPCNT, 127);
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
}

}  // namespace

task<result<std::unique_ptr<endpoint>>> reach_directly(inquiry& asked,
                                                       const queue_pair_setup& setup) {
  const result<socket_address> ip = asked.socket.local_address();
  if (!ip) co_return ip.error();
  const result<host_ports> own = co_await host_ports::find_off_reactor(setup, *ip);
  if (!own) co_return own.error();
  path_search search{asked, *own, setup};
  const result<port_pair> path = co_await with_scope(search);
  if (!path) co_return path.error();

  keep_alive(asked.socket);
  file_descriptor socket = asked.socket.release();
  result<link_ends> ends = to_tcp_link(socket);
  if (!ends) co_return ends.error();
  co_return make_direct_client(std::move(*ends), {own->ports[path->local], *setup.fabric},
                               path->remote);
}

}  // namespace adverb::detail
