#include <adverb/runtime/internal/socket_errors.hpp>
#include <adverb/runtime/internal/watch.hpp>
#include <adverb/runtime/readiness.hpp>

#include <ifaddrs.h>
#include <poll.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <vector>

#include "cm_endpoint.hpp"
#include "cm_id.hpp"
#include "transport/transport.hpp"

namespace adverb::detail {
namespace {

/// rdma_cm takes its addresses by pointers to non-const, and does not change them.
sockaddr* native_of(const socket_address& where) noexcept {
  return const_cast<sockaddr*>(where.native_handle());
}

std::vector<std::string> addresses_with_a_device() {
  std::vector<std::string> found;
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) return found;
  for (const ifaddrs* next = first; next != nullptr; next = next->ifa_next) {
    const sockaddr* const native = next->ifa_addr;
    if (native == nullptr || (native->sa_family != AF_INET && native->sa_family != AF_INET6)) {
      continue;
    }
    const socket_address candidate{*native};
    const auto probe = cm_id::create();
    if (probe && !candidate.is_loopback() &&
        rdma_bind_addr((*probe)->native(), next->ifa_addr) == 0) {
      found.push_back(candidate.ip());
    }
  }
  ::freeifaddrs(first);
  return found;
}

error no_device_because(errc code, std::string_view cause) {
  const std::vector<std::string> usable = addresses_with_a_device();
  return error{code}.with_cause(cause).with_remedy(
      usable.empty() ? "no address of this host has an RDMA device, but tcp:// works without one"
                     : fmt::format("this host has RDMA devices at {}", fmt::join(usable, ", ")));
}

error explain_missing_device() {
  // librdmacm says the same if it has no descriptor to open the device with.
  if (const result<void> room = shortage::check_descriptors(); !room) return room.error();
  return no_device_because(errc::no_device, "none serves that address");
}

error explain_address_error(int number) {
  if (number == ENODEV) return explain_missing_device();
  // The wait for a neighbour's answer is all that can time out here.
  if (number == ETIMEDOUT) return error{errc::unreachable}.with_cause("the host does not answer");
  return error::from_errno(number, "");
}

result<std::shared_ptr<cm_id>> create_id(const queue_pair_options& options) {
  result<std::shared_ptr<cm_id>> id = cm_id::create();
  if (!id || !options.type_of_service) return id;
  // It has to be there before the route is, and accepted ids inherit it from their listener.
  const result<void> set = (*id)->set_option(RDMA_OPTION_ID_TOS, *options.type_of_service);
  if (!set) return set.error();
  return id;
}

task<result<void>> resolved(cm_id& id, rdma_cm_event_type success) {
  for (;;) {
    if (const std::optional<cm_event> event = id.take_event()) {
      if (event->type == success) co_return {};
      co_return explain_address_error(event->status < 0 ? -event->status : ENODEV);
    }
    const result<void> ready = co_await readable(id.fd());
    if (!ready) co_return ready;
  }
}

class rdma_acceptor final : public acceptor {
 public:
  rdma_acceptor(std::shared_ptr<cm_id> id, accept_queue& arrivals)
      : id_(std::move(id)), arrivals_(arrivals) {
    watch_.start_weak(id_->fd(), POLLIN);
  }

  void admit() noexcept override {
    while (id_ && arrivals_.requests.size() < accept_queue::capacity) {
      std::optional<cm_event> event = id_->take_event();
      if (!event) return;
      if (event->type == RDMA_CM_EVENT_CONNECT_REQUEST) {
        take(*event);
      } else if (event->type == RDMA_CM_EVENT_DEVICE_REMOVAL) {
        // A listener that offers RDMA beside the other transports goes on with those.
        if (std::exchange(arrivals_.offer.no_rdma, absence::no_device) != absence::none) {
          arrivals_.end(error{errc::device_failure}.with_cause("the device was removed"));
        }
        watch_.stop();
        id_.reset();
      }
    }
  }

 private:
  /// A request that can't be taken for want of resources is turned down, and the listener goes on.
  void take(const cm_event& request) noexcept {
    if (const result<void> room = arrivals_.check_room_beside_newcomers(); !room) {
      arrivals_.shortages->report(room.error());
      arrivals_.evict_silent(shortage::lacking_in(room.error()));
    }
    const auto id = cm_id::adopt(request.id);
    rdma_cm_id* const native = request.id;
    if (!id) {
      refuse(native, id.error());
      rdma_destroy_id(native);
      return;
    }
    auto peer =
        or_out_of_memory("accept a connection", [&] { return make_cm_endpoint(*id, request); });
    if (!peer) return refuse(native, peer.error());
    arrivals_.add(std::move(*peer));
  }

  /// Destroying the id turns the request down too, but gives no reason.
  void refuse(rdma_cm_id* request, const error& failure) noexcept {
    if (failure != errc::out_of_resources) return;
    arrivals_.shortages->report(failure);
    const shortage_notice notice = notice_of(shortage::lacking_in(failure));
    rdma_reject(request, notice.data(), static_cast<std::uint8_t>(notice.size()));
  }

  void on_events(poll_events events) noexcept {
    if ((events & poll_refused) != 0) return arrivals_.end(shortage::of(resource::epoll_watches));
    admit();
  }

  std::shared_ptr<cm_id> id_;
  accept_queue& arrivals_;
  watch watch_{callback<poll_events>::to<&rdma_acceptor::on_events>(this)};
};

}  // namespace

task<result<std::unique_ptr<endpoint>>> reach_by_rdma(socket_address peer,
                                                      const queue_pair_options& options) {
  using std::chrono::milliseconds;
  const result<void> usable = check_peer_address(peer, options.source);
  if (!usable) co_return usable.error();
  if (peer.is_loopback()) co_return no_device_because(errc::no_device, "none serves loopback");
  result<std::shared_ptr<cm_id>> made = create_id(options);
  if (!made) co_return made.error();
  cm_id& id = **made;

  // Well inside the deadline, so that a host that is not there is told from a slow one.
  const auto patience = static_cast<int>(
      std::clamp<duration>(options.timeout / 2, milliseconds{1}, milliseconds{3000}) /
      milliseconds{1});
  sockaddr* const source = options.source ? native_of(*options.source) : nullptr;
  if (rdma_resolve_addr(id.native(), source, native_of(peer), patience) != 0) {
    // All that it does at once is to bind.
    const int number = errno;
    co_return number == ENODEV
        ? explain_missing_device()
        : explain_bind_error(number, options.source.value_or(socket_address{}));
  }
  const result<void> found = co_await resolved(id, RDMA_CM_EVENT_ADDR_RESOLVED);
  if (!found) co_return found.error();
  if (rdma_resolve_route(id.native(), patience) != 0) co_return explain_address_error(errno);
  const result<void> routed = co_await resolved(id, RDMA_CM_EVENT_ROUTE_RESOLVED);
  if (!routed) co_return routed.error();
  co_return make_cm_endpoint(std::move(*made), std::nullopt);
}

result<ip_acceptor> listen_by_rdma(socket_address local, const queue_pair_options& options,
                                   accept_queue& arrivals) {
  if (const result<void> usable = check_local_address(local); !usable) return usable.error();
  if (local.is_loopback()) {
    return no_device_because(errc::invalid_address,
                             "rdma_cm would open a loopback listener to the whole fabric");
  }
  result<std::shared_ptr<cm_id>> id = create_id(options);
  if (!id) return id.error();
  if (rdma_bind_addr((*id)->native(), native_of(local)) != 0 ||
      rdma_listen((*id)->native(), accept_queue::capacity) != 0) {
    return errno == ENODEV ? explain_missing_device() : explain_bind_error(errno, local);
  }
  return ip_acceptor{std::make_unique<rdma_acceptor>(*id, arrivals), (*id)->local_address()};
}

}  // namespace adverb::detail
