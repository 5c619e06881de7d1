#include "cm_endpoint.hpp"

#include <adverb/runtime/blocking.hpp>
#include <adverb/runtime/internal/watch.hpp>
#include <adverb/runtime/reactor.hpp>
#include <adverb/verbs/internal/rdma_devices.hpp>

#include <poll.h>

#include <algorithm>
#include <cerrno>
#include <chrono>

#include "transport/transport.hpp"

namespace adverb::detail {
namespace {

std::uint8_t ack_timeout_exponent(duration timeout) noexcept {
  constexpr std::chrono::nanoseconds unit{4096};
  constexpr std::uint8_t largest = 31;
  std::uint8_t exponent = 1;  // 0 would mean no timeout at all.
  while (exponent < largest && unit * (std::int64_t{1} << exponent) < timeout) ++exponent;
  return exponent;
}

error explain_rejection(const cm_event& event) {
  // InfiniBand and RoCE give a reason code, and iWARP an errno.
  constexpr int nobody_listens = 8;
  constexpr int by_the_listener = 28;
  if (event.status == by_the_listener || event.status == -ECONNRESET ||
      (event.status < 0 && event.private_size > 0)) {
    return explain_rejection_data(event.private_data());
  }
  if (event.status == nobody_listens || event.status < 0) return errc::refused;
  return error{errc::refused}.with_cause("the peer's connection manager gave reason {}",
                                         event.status);
}

error explain_end(const cm_event& event, role side) {
  const error lost{errc::disconnected};
  if (event.type == RDMA_CM_EVENT_DISCONNECTED) {
    return lost.with_cause("the peer closed the connection");
  }
  if (event.type == RDMA_CM_EVENT_DEVICE_REMOVAL) {
    return error{errc::device_failure}.with_cause("the device was removed");
  }
  if (side == role::accepting) return lost.with_cause("the peer left during the handshake");
  if (event.type == RDMA_CM_EVENT_REJECTED) return explain_rejection(event);
  if (event.status == -ETIMEDOUT) {
    return error{errc::timed_out}.with_cause("the peer did not answer");
  }
  if (event.type == RDMA_CM_EVENT_UNREACHABLE) return errc::unreachable;
  // This is no errno, but what librdmacm's own call returned as it confirmed the listener's reply.
  if (event.type == RDMA_CM_EVENT_CONNECT_ERROR && event.status == -1) {
    return lost.with_cause("the listener left during the handshake");
  }
  return error::from_errno(-event.status, "").with_cause("the handshake failed");
}

/// A connection that rdma_cm sets up and ends.
class cm_endpoint final : public endpoint {
 public:
  cm_endpoint(connection_info known, std::shared_ptr<cm_id> id, std::optional<cm_event> request)
      : endpoint(std::move(known)), id_(std::move(id)), request_(request) {}

  ~cm_endpoint() override {
    watch_.stop();
    if (id_->is_inherited()) return;
    // One may say that the device is going, which waits until we let go of it.
    while (stage_ != stage::establishing && id_->take_event()) {
    }
    reject_if_unanswered();
    if (stage_ == stage::connected) rdma_disconnect(id_->native());
    if (stage_ == stage::establishing && connects_slowly()) {
      // Once it has failed, the queue pair can no longer connect, and so touches no memory.
      fail_queue_pair();
      static_cast<void>(
          or_out_of_memory("", [this] { return detach_to_pool([id = std::move(id_)] {}); }));
    } else {
      // Not left to the id's last owner, which may be a pool thread on its way out of connecting.
      id_->destroy_queue_pair();
    }
  }

  result<ibv_qp*> create_queue_pair(const queue_pair_parents& parents, ibv_qp_init_attr& attributes,
                                    endpoint_observer& observer) override {
    observer_ = &observer;
    result<ibv_qp*> created = id_->create_queue_pair(parents, attributes);
    if (created || !request_ || !id_->withdrawn()) return created;
    return error{errc::disconnected}.with_cause("the peer left during the handshake");
  }

  result<void> establish(const queue_pair_options& options,
                         std::span<const std::byte> private_data) override {
    const result<void> set =
        id_->set_option(RDMA_OPTION_ID_ACK_TIMEOUT, ack_timeout_exponent(options.ack_timeout));
    if (!set) return set.error();
    retries_for_ever_ = options.rnr_retry == rnr_retry_forever;
    stage_ = stage::establishing;
    // An accepted id holds its listener's port.
    watch_.start_weak(id_->fd(), POLLIN);
    rdma_conn_param parameters{.private_data = private_data.data(),
                               .private_data_len = static_cast<std::uint8_t>(private_data.size()),
                               .responder_resources = options.incoming_reads,
                               .initiator_depth = options.outgoing_reads,
                               .retry_count = options.retry,
                               .rnr_retry_count = options.rnr_retry};
    if (request_) return accept(parameters, *std::exchange(request_, std::nullopt));
    if (connects_slowly()) {
      return connect_on_pool(parameters, {private_data.begin(), private_data.end()});
    }
    if (rdma_connect(id_->native(), &parameters) != 0) return error::from_errno(errno, "");
    return {};
  }

  void reject(std::span<const std::byte> private_data) noexcept override {
    if (!std::exchange(request_, std::nullopt) || id_->is_inherited()) return;
    // On iWARP, only private data tells a rejection from a port where nobody listens.
    static constexpr std::byte padding{};
    if (private_data.empty()) private_data = {&padding, 1};
    rdma_reject(id_->native(), private_data.data(), static_cast<std::uint8_t>(private_data.size()));
  }

  duration give_back_receives() noexcept override {
    if (id_->is_inherited()) return duration::zero();
    // Neither has had a message.
    if (stage_ == stage::idle || (stage_ == stage::establishing && connects_slowly()))
      return duration::zero();
    watch_.stop();
    self_.reset();
    if (std::exchange(stage_, stage::failed) == stage::connected) rdma_disconnect(id_->native());
    return fail_queue_pair() ? driver::of(info.local_device).flush_patience : duration::zero();
  }

  void notice_first_message() noexcept override { rdma_notify(id_->native(), IBV_EVENT_COMM_EST); }

 private:
  enum class stage : std::uint8_t { idle, establishing, connected, failed };

  bool fail_queue_pair() noexcept {
    ibv_qp_attr failed{.qp_state = IBV_QPS_ERR};
    return ibv_modify_qp(id_->native()->qp, &failed, IBV_QP_STATE) == 0;
  }

  /// Soft-iWARP makes its TCP connection inside `rdma_connect`. And on any iWARP device, an id
  /// that is connecting can't be destroyed until the peer answers or the kernel gives up.
  [[nodiscard]] bool connects_slowly() const noexcept {
    return info.side == role::connecting && info.local_device.kind() == device_kind::iwarp;
  }

  result<void> accept(rdma_conn_param parameters, const cm_event& request) {
    note_read_depth(request);
    parameters.initiator_depth = std::min(parameters.initiator_depth, request.outgoing_reads);
    parameters.responder_resources =
        std::min(parameters.responder_resources, request.incoming_reads);
    if (rdma_accept(id_->native(), &parameters) == 0) return {};
    return error::from_errno(errno, "")
        .with_code(errc::disconnected)
        .with_cause("the peer left during the handshake");
  }

  /// On InfiniBand and RoCE a READ would wait for ever. iWARP fails it, and need not report depths.
  void note_read_depth(const cm_event& of_peer) noexcept {
    info.peer_serves_reads =
        of_peer.outgoing_reads > 0 || info.local_device.kind() == device_kind::iwarp;
  }

  result<void> connect_on_pool(rdma_conn_param parameters, std::vector<std::byte> private_data) {
    return detach_to_pool([id = id_, parameters, private_data = std::move(private_data),
                           home = reactor::current().mailbox(),
                           self = std::weak_ptr{self_}]() mutable {
      parameters.private_data = private_data.data();
      const int failure =
          self.expired() || rdma_connect(id->native(), &parameters) == 0 ? 0 : errno;
      if (failure == 0) return;
      home.post([self, failure] {
        if (const auto alive = self.lock()) (*alive)->fail(error::from_errno(failure, ""));
      });
    });
  }

  void on_events(poll_events events) noexcept try {
    if ((events & poll_refused) != 0) return fail(shortage::of(resource::epoll_watches));
    while (std::optional<cm_event> event = id_->take_event()) {
      if (event->type == RDMA_CM_EVENT_ESTABLISHED) {
        finish(*event);
      } else if (event->type == RDMA_CM_EVENT_DEVICE_REMOVAL) {
        // This does not end a connect that is under way on the pool.
        observer_->on_failure(explain_end(*event, info.side));
      } else if (event->type != RDMA_CM_EVENT_TIMEWAIT_EXIT &&
                 event->type != RDMA_CM_EVENT_ADDR_CHANGE) {
        fail(explain_end(*event, info.side));
      }
    }
  } catch (const std::bad_alloc&) {
    fail(out_of_memory());
  }

  void finish(const cm_event& established) {
    stage_ = stage::connected;
    if (info.side == role::connecting) {
      note_read_depth(established);
      info.peer_private_data.assign(established.private_data().begin(),
                                    established.private_data().end());
    }
    if (retries_for_ever_ && info.local_device.capabilities().receiver_not_ready_retry) {
      // rdma_cm would have a message wait 655 ms for a receive that is a microsecond late.
      constexpr std::uint8_t code_for_640_microseconds = 12;
      ibv_qp_attr sooner{.min_rnr_timer = code_for_640_microseconds};
      ibv_modify_qp(id_->native()->qp, &sooner, IBV_QP_MIN_RNR_TIMER);
    }
    observer_->on_established();
  }

  void fail(const error& reason) noexcept {
    if (stage_ == stage::establishing) stage_ = stage::failed;
    observer_->on_failure(reason);
  }

  std::shared_ptr<cm_id> id_;
  std::optional<cm_event> request_;  ///< Until it is answered.
  endpoint_observer* observer_ = nullptr;
  stage stage_ = stage::idle;
  bool retries_for_ever_ = false;
  std::shared_ptr<cm_endpoint*> self_ = std::make_shared<cm_endpoint*>(this);
  watch watch_{callback<poll_events>::to<&cm_endpoint::on_events>(this)};
};

}  // namespace

result<std::unique_ptr<endpoint>> make_cm_endpoint(std::shared_ptr<cm_id> id,
                                                   std::optional<cm_event> request) {
  result<device> local_device = device_for(id->native()->verbs);
  if (!local_device) return local_device.error();
  connection_info info{std::move(*local_device), request ? role::accepting : role::connecting,
                       transport::rdma, with_scheme(transport::rdma, id->local_address()),
                       with_scheme(transport::rdma, id->peer_address())};
  if (request) {
    info.peer_private_data.assign(request->private_data().begin(), request->private_data().end());
  }
  return std::make_unique<cm_endpoint>(std::move(info), std::move(id), request);
}

}  // namespace adverb::detail
