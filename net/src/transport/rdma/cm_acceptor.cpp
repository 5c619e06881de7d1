// A listener of rdma_cm's.

#include <adverb/runtime/detail/timer.hpp>
#include <adverb/runtime/internal/slow_call.hpp>
#include <adverb/runtime/internal/socket_errors.hpp>
#include <adverb/runtime/internal/watch.hpp>
#include <adverb/runtime/log.hpp>
#include <adverb/runtime/sleep.hpp>

#include <poll.h>

#include <algorithm>
#include <cerrno>
#include <chrono>

#include "cm_addresses.hpp"
#include "cm_endpoint.hpp"
#include "transport/transport.hpp"

namespace adverb::detail {
namespace {

/// Slow.
result<std::shared_ptr<cm_id>> open_listening_id(const socket_address& local,
                                                 const fabric_settings& settings) {
  if (local.is_loopback()) {
    return no_device_because(errc::invalid_address,
                             "rdma_cm would open a loopback listener to the whole fabric");
  }
  for (int ports_left = local.port() == 0 ? most_chosen_ports : 1;;) {
    result<std::shared_ptr<cm_id>> id = create_id(settings);
    if (!id) return id;
    if (const result<void> bound = bind_id(**id, local, settings); !bound) return bound.error();
    if (rdma_listen((*id)->native(), accept_queue::capacity) == 0) return id;
    if (errno != EADDRINUSE || --ports_left == 0) return explain_bind_error(errno, local);
  }
}

/// It takes each event off the reactor, since a request's may make librdmacm open its device.
class cm_acceptor final : public acceptor {
 public:
  cm_acceptor(std::shared_ptr<cm_id> id, const fabric_settings& settings, accept_queue& arrivals)
      : id_(std::move(id)), settings_(settings), arrivals_(arrivals) {
    watch_.start_weak(id_->fd(), POLLIN);
  }

  void admit() noexcept override {
    if (taking_.running() || !watch_.active() ||
        arrivals_.requests.size() >= accept_queue::capacity || !id_->has_event())
      return;
    if (const result<void> room = arrivals_.check_room_beside_newcomers(); !room) {
      arrivals_.shortages->report(room.error());
      arrivals_.evict_silent(shortage::lacking_in(room.error()));
    }
    taking_.start([this] { take_event(); });
  }

 private:
  void on_events(poll_events events) noexcept {
    if ((events & poll_refused) != 0) return arrivals_.end(shortage::of(resource::epoll_watches));
    admit();
  }

  void take_event() noexcept {
    event_ = id_->take_event();
    if (!event_ || event_->type != RDMA_CM_EVENT_CONNECT_REQUEST) return;
    rdma_cm_id* const request = event_->id;
    // It has no device if that lacks a node GUID.
    if (request->verbs == nullptr || !check_port_is_allowed(*request, settings_)) {
      turn_down(ban_notice());
    } else if (identity_ && starts_with(event_->private_data(), identity_question())) {
      turn_down(*identity_);
    } else if (const auto id = cm_id::adopt(request); !id) {
      note_failure(id.error());
    } else {
      auto peer =
          or_out_of_memory("accept a connection", [&] { return make_cm_endpoint(*id, event_); });
      if (!peer) return note_failure(peer.error());
      peer_ = std::move(*peer);
      return;
    }
    rdma_destroy_id(request);
  }

  void turn_down(std::span<const std::byte> reason) const noexcept {
    rdma_reject(event_->id, reason.data(), static_cast<std::uint8_t>(reason.size()));
  }

  /// Destroying the id turns the request down too, but gives no reason. The listener goes on.
  void note_failure(const error& failure) const noexcept {
    if (failure != errc::out_of_resources) return;
    arrivals_.shortages->report(failure);
    turn_down(notice_of(shortage::lacking_in(failure)));
  }

  void on_taken() noexcept {
    if (peer_) arrivals_.add(std::move(peer_));
    if (event_ && event_->type == RDMA_CM_EVENT_DEVICE_REMOVAL) {
      const error removed = error{errc::device_failure}.with_cause("the device was removed");
      if (arrivals_.has_scheme) arrivals_.interrupt(removed);
      return start_over(removed);
    }
    // As when a bond fails over. The id would stay on the device that had the address before.
    if (event_ && event_->type == RDMA_CM_EVENT_ADDR_CHANGE) {
      return start_over(error{errc::no_device}.with_cause("the address moved to another device"));
    }
    admit();
  }

  void start_over(const error& reason) noexcept {
    watch_.stop();
    arrivals_.listed.no_rdma = absence::no_device;
    reported_ = errc::no_device;
    reopen();
    report(reason);
  }

  void report(const error& reason) const noexcept try {
    log(reason.with_operation("listen on")
            .with_peer(with_scheme(transport::rdma, address_))
            .with_remedy("adverb listens again as soon as it can"));
  } catch (const std::bad_alloc&) {
    return;
  }

  void reopen() noexcept {
    reopening_.start([this] {
      id_.reset();
      // Beside TCP any port will do, and the old one may be held by connections.
      const socket_address local = arrivals_.has_scheme ? address_ : address_.with_port(0);
      const auto id = or_out_of_memory("", [&] { return open_listening_id(local, settings_); });
      id_ = id.value_or({});
      if (!id) obstacle_ = id.error();
    });
  }

  void on_reopened() noexcept {
    try {
      if (id_) watch_.start_weak(id_->fd(), POLLIN);
    } catch (const std::bad_alloc&) {
      watch_.stop();
    }
    if (!watch_.active()) return try_again_later();
    arrivals_.interruption.reset();
    arrivals_.listed.no_rdma = absence::none;
    arrivals_.listed.rdma_port = id_->local_address().port();
  }

  void try_again_later() noexcept {
    retry_.start(deadline_after(std::chrono::milliseconds{250}));
    if (!id_ && std::exchange(reported_, obstacle_.code()) != obstacle_.code()) report(obstacle_);
  }

  std::shared_ptr<cm_id> id_;
  const socket_address address_ = id_->local_address();
  const fabric_settings& settings_;
  accept_queue& arrivals_;
  const std::optional<listener_identity> identity_ = arrivals_.listed.identity;
  std::optional<cm_event> event_;
  std::unique_ptr<endpoint> peer_;
  /// Why it last failed to listen again. The log hook hears when that changes.
  error obstacle_{errc::no_device};
  errc reported_ = errc::no_device;
  watch watch_{callback<poll_events>::to<&cm_acceptor::on_events>(this)};
  timer retry_{callback<>::to<&cm_acceptor::reopen>(this)};
  slow_call taking_{callback<>::to<&cm_acceptor::on_taken>(this)};
  slow_call reopening_{callback<>::to<&cm_acceptor::on_reopened>(this)};
};

}  // namespace

task<result<ip_acceptor>> listen_by_rdma(socket_address local, const queue_pair_setup& setup,
                                         accept_queue& arrivals) {
  if (const result<void> usable = check_local_address(local); !usable) co_return usable.error();
  const auto open = [&] {
    if (is_wildcard(local) && any_device_lacks_a_guid()) {
      log(error{errc::no_device, "listen on"}
              .with_peer(with_scheme(transport::rdma, local))
              .with_cause("a device has a node GUID of 0, and rdma_cm drops the requests to it"));
    }
    return open_listening_id(local, *setup.fabric);
  };
  for (;;) {
    const bool port_may_come_free = cm_id::any_accepted_is_going();
    const result<std::shared_ptr<cm_id>> id = co_await off_reactor(open);
    if (id) {
      co_return ip_acceptor{std::make_unique<cm_acceptor>(*id, *setup.fabric, arrivals),
                            (*id)->local_address()};
    }
    if (id != errc::address_in_use || !port_may_come_free) co_return id.error();
    const result<void> slept = co_await sleep_for(std::chrono::milliseconds{1});
    if (!slept) co_return slept.error();
  }
}

}  // namespace adverb::detail
