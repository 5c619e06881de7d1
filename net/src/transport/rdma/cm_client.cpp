// Finds the way to a listener of rdma_cm's.

#include <adverb/runtime/internal/descriptors.hpp>
#include <adverb/runtime/internal/slow_call.hpp>
#include <adverb/runtime/internal/socket_errors.hpp>
#include <adverb/runtime/readiness.hpp>
#include <adverb/runtime/stop.hpp>

#include <algorithm>
#include <cerrno>
#include <chrono>

#include "cm_addresses.hpp"
#include "cm_endpoint.hpp"
#include "transport/transport.hpp"

namespace adverb::detail {
namespace {

int in_milliseconds(duration time, duration most) noexcept {
  using std::chrono::milliseconds;
  return static_cast<int>(std::clamp<duration>(time, milliseconds{1}, most) / milliseconds{1});
}

/// The address that the kernel would send from.
result<socket_address> source_for(const socket_address& peer) {
  const file_descriptor socket{
      ::socket(peer.native_handle()->sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  // On a UDP socket this sends nothing.
  if (!socket || ::connect(socket.get(), peer.native_handle(), peer.native_size()) != 0)
    return error::from_errno(errno, "");
  const result<socket_address> source = address_from(::getsockname, socket.get());
  if (!source) return source.error();
  return source->with_port(0);
}

/// Slow, as are the next two.
result<std::shared_ptr<cm_id>> begin_resolving(const socket_address& peer,
                                               const queue_pair_setup& setup) {
  if (peer.is_loopback()) return no_device_because(errc::no_device, "none serves loopback");
  result<std::shared_ptr<cm_id>> made = create_id(*setup.fabric);
  if (!made) return made;
  cm_id& id = **made;
  // Before version 56, librdmacm crashes if an address resolves to a device without a GUID.
  // Binding to it is safe, and shows that.
  std::optional<socket_address> source = setup.options.source;
  if (any_device_lacks_a_guid() && (!source || is_wildcard(*source))) {
    const result<socket_address> routed = source_for(peer);
    if (!routed) return routed.error();
    source = routed->with_port(source ? source->port() : 0);
  }
  if (source) {
    if (const result<void> bound = bind_id(id, *source, *setup.fabric); !bound)
      return bound.error();
  }
  // Well inside the deadline, so that a host that is not there is told from a slow one.
  const int patience = in_milliseconds(setup.options.timeout / 2, std::chrono::seconds{3});
  if (rdma_resolve_addr(id.native(), nullptr, const_cast<sockaddr*>(peer.native_handle()),
                        patience) == 0)
    return made;
  // All that it does at once is to bind.
  const int number = errno;
  return number == ENODEV ? explain_missing_device() : explain_bind_error(number, {});
}

result<void> begin_routing(cm_id& id, const queue_pair_setup& setup) {
  const std::optional<cm_event> event = id.take_event();
  if (!event || event->type != RDMA_CM_EVENT_ADDR_RESOLVED) {
    const int number = event && event->status < 0 ? -event->status : ENODEV;
    if (number == ENODEV) return explain_missing_device();
    if (number == ETIMEDOUT) return error{errc::unreachable}.with_cause("the host does not answer");
    return error::from_errno(number, "");
  }
  const result<void> allowed = check_port_is_allowed(*id.native(), *setup.fabric);
  if (!allowed) return allowed.error();
  // On InfiniBand this asks the subnet manager, which a whole cluster may be asking at once.
  const int patience = in_milliseconds(setup.options.timeout / 10 * 9, std::chrono::minutes{1});
  if (rdma_resolve_route(id.native(), patience) != 0) return error::from_errno(errno, "");
  return {};
}

result<std::unique_ptr<endpoint>> finish_routing(std::shared_ptr<cm_id> id) {
  const std::optional<cm_event> event = id->take_event();
  if (event && event->type == RDMA_CM_EVENT_ROUTE_RESOLVED)
    return make_cm_endpoint(std::move(id), std::nullopt);
  const int number = event && event->status < 0 ? -event->status : ENODEV;
  if (number != ETIMEDOUT) return error::from_errno(number, "").with_cause("no path was found");
  return error{errc::unreachable}.with_cause("the subnet manager did not answer the path query");
}

task<result<void>> ask_once(socket_address peer, const listener_identity& expected,
                            const queue_pair_setup& setup) {
  result<std::unique_ptr<endpoint>> reached = co_await reach_by_rdma(peer, setup);
  if (!reached) co_return reached.error();
  task<result<queue_pair>> making = make_queue_pair_off_reactor(std::move(*reached), setup);
  result<queue_pair> probe = co_await making;
  if (!probe) co_return probe.error();
  const result<void> answer = co_await probe->establish(identity_question());
  if (!answer && answer != errc::rejected) co_return answer;
  const auto* const reason = answer ? nullptr : answer.error().attachment<rejection>();
  if (reason != nullptr && starts_with(reason->private_data, expected)) co_return {};
  co_return error{errc::refused}.with_cause(
      "another server has the rdma_cm port at {}, as happens behind a forwarded port", peer);
}

}  // namespace

task<result<std::unique_ptr<endpoint>>> reach_by_rdma(socket_address peer,
                                                      const queue_pair_setup& setup) {
  const result<void> usable = check_peer_address(peer, setup.options.source);
  if (!usable) co_return usable.error();
  const auto resolve = [&] { return begin_resolving(peer, setup); };
  result<std::shared_ptr<cm_id>> made = co_await off_reactor(resolve);
  if (!made) co_return made.error();
  const std::shared_ptr<cm_id>& id = *made;

  const auto route = [&] { return begin_routing(*id, setup); };
  result<void> step = co_await readable(id->fd());
  if (step) step = co_await off_reactor(route);
  if (step) step = co_await readable(id->fd());
  if (!step) {
    // The last id of a device takes librdmacm's own protection domain with it.
    dispose(std::move(*made));
    co_return step.error();
  }
  const auto finish = [&] { return finish_routing(id); };
  co_return co_await off_reactor(finish);
}

task<result<void>> check_cm_identity(socket_address peer, listener_identity expected,
                                     const queue_pair_setup& setup) {
  queue_pair_setup for_probe = setup;
  for_probe.domain.reset();
  for_probe.receive_queue.reset();
  for_probe.options.send_depth = for_probe.options.receive_depth = 1;
  if (auto& source = for_probe.options.source) source = source->with_port(0);
  // The kernel resends a lost request only after four to six seconds.
  result<void> outcome;
  for (const int share : {8, 4}) {
    outcome =
        co_await with_timeout(setup.options.timeout / share, ask_once(peer, expected, for_probe));
    if (outcome != errc::timed_out && outcome != errc::unreachable) break;
  }
  co_return outcome;
}

}  // namespace adverb::detail
