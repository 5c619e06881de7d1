#include "cm_endpoint.hpp"

#include <adverb/runtime/blocking.hpp>
#include <adverb/runtime/internal/slow_call.hpp>
#include <adverb/runtime/internal/watch.hpp>
#include <adverb/runtime/reactor.hpp>
#include <adverb/verbs/internal/queue_pair_states.hpp>
#include <adverb/verbs/internal/rdma_devices.hpp>
#include <adverb/verbs/internal/sigpipe_guard.hpp>

#include <poll.h>

#include <algorithm>
#include <cerrno>
#include <vector>

#include "transport/transport.hpp"

namespace adverb::detail {
namespace {

error explain_rejection(const cm_event& event) {
  // InfiniBand and RoCE give a reason code, and iWARP an errno.
  constexpr int nobody_listens = 8;
  constexpr int by_the_listener = 28;
  // On iWARP a closed port can give the same errno as a rejection, but no private data.
  if (event.status == by_the_listener || (event.status < 0 && event.private_size > 0)) {
    return explain_rejection_data(event.private_data());
  }
  if (event.status == nobody_listens || event.status < 0) return errc::refused;
  return error{errc::refused}.with_cause("the peer's connection manager gave reason {}",
                                         event.status);
}

error explain_end(const cm_event& event, const cm_id& id, role side) {
  const error lost{errc::disconnected};
  if (event.type == RDMA_CM_EVENT_DISCONNECTED) {
    return lost.with_cause("the peer closed the connection");
  }
  if (event.type == RDMA_CM_EVENT_DEVICE_REMOVAL) {
    return error{errc::device_failure}.with_cause("the device was removed");
  }
  if (event.type == RDMA_CM_EVENT_ADDR_CHANGE) {
    return lost.with_cause("the local address moved to another device");
  }
  if (side == role::accepting) return lost.with_cause("the peer left during the handshake");
  if (event.type == RDMA_CM_EVENT_REJECTED) return explain_rejection(event);
  if (event.is_local_failure) {
    if (id.withdrawn()) return lost.with_cause("the listener left during the handshake");
    return error::from_errno(-event.status, "")
        .with_cause("this end could not connect its queue pair");
  }
  if (event.status == -ETIMEDOUT) {
    return error{errc::timed_out}.with_cause("the peer did not answer");
  }
  if (event.type == RDMA_CM_EVENT_UNREACHABLE) return errc::unreachable;
  return error::from_errno(-event.status, "").with_cause("the handshake failed");
}

/// A connection that rdma_cm sets up and ends.
class cm_endpoint final : public endpoint {
 public:
  cm_endpoint(connection_info known, std::shared_ptr<cm_id> id, std::optional<cm_event> request)
      : endpoint(std::move(known)), id_(std::move(id)), request_(request) {}

  ~cm_endpoint() override {
    watch_.stop();
    step_.finish();
    if (id_->is_inherited()) return;
    const sigpipe_guard guard;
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
    private_data_.assign(private_data.begin(), private_data.end());
    retries_for_ever_ = options.rnr_retry == rnr_retry_forever;
    stage_ = stage::establishing;
    // An accepted id holds its listener's port.
    watch_.start_weak(id_->fd(), POLLIN);
    rdma_conn_param parameters{.private_data = private_data_.data(),
                               .private_data_len = static_cast<std::uint8_t>(private_data.size()),
                               .responder_resources = options.incoming_reads,
                               .initiator_depth = options.outgoing_reads,
                               .retry_count = options.retry,
                               .rnr_retry_count = options.rnr_retry};
    if (request_) {
      begin_accepting(parameters, *std::exchange(request_, std::nullopt));
      return {};
    }
    if (connects_slowly()) return connect_on_pool(parameters, private_data_);
    if (rdma_connect(id_->native(), &parameters) != 0) return error::from_errno(errno, "");
    return {};
  }

  void reject(std::span<const std::byte> private_data) noexcept override {
    if (!std::exchange(request_, std::nullopt) || id_->is_inherited()) return;
    // On iWARP, only private data tells a rejection from a port where nobody listens.
    static constexpr std::byte padding{};
    if (private_data.empty()) private_data = {&padding, 1};
    const sigpipe_guard guard;
    rdma_reject(id_->native(), private_data.data(), static_cast<std::uint8_t>(private_data.size()));
  }

  duration give_back_receives() noexcept override {
    if (id_->is_inherited()) return duration::zero();
    // Neither has had a message.
    if (stage_ == stage::idle || (stage_ == stage::establishing && connects_slowly()))
      return duration::zero();
    watch_.stop();
    step_.finish();
    self_.reset();
    const sigpipe_guard guard;
    if (std::exchange(stage_, stage::failed) == stage::connected) rdma_disconnect(id_->native());
    return fail_queue_pair() ? driver::of(info.local_device).flush_patience : duration::zero();
  }

  bool leave_reactor() noexcept override {
    if (stage_ == stage::establishing && connects_slowly()) return false;
    reject_if_unanswered();
    watch_.stop();
    step_.mute();
    self_.reset();
    if (info.side == role::accepting) id_->note_accepted_is_going();
    return true;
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

  void begin_accepting(rdma_conn_param parameters, const cm_event& request) noexcept {
    note_read_depth(request);
    parameters.initiator_depth = std::min(parameters.initiator_depth, request.outgoing_reads);
    parameters.responder_resources =
        std::min(parameters.responder_resources, request.incoming_reads);
    step_.start([this, parameters] {
      rdma_conn_param own = parameters;
      if (rdma_accept(id_->native(), &own) != 0) accepted_ = explain_failed_accept(errno);
    });
  }

  /// But for a shortage it concerns this one peer, and so must not end a loop that accepts.
  [[nodiscard]] error explain_failed_accept(int number) const noexcept {
    error failure = error::from_errno(number, "");
    if (failure == errc::out_of_resources) return failure;
    const bool peer_left = info.local_device.kind() == device_kind::iwarp || id_->withdrawn();
    return failure.with_code(errc::disconnected)
        .with_cause(peer_left ? "the peer left during the handshake"
                              : "this end could not connect its queue pair");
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

  void on_events(poll_events events) noexcept {
    if ((events & poll_refused) != 0) return fail(shortage::of(resource::epoll_watches));
    take_events();
  }

  void take_events() noexcept {
    if (step_.running()) return;
    if (stage_ != stage::establishing) {
      while (const std::optional<cm_event> event = id_->take_event()) handle(*event);
    } else if (id_->has_event()) {
      // librdmacm modifies the queue pair as it gives us the listener's answer.
      step_.start([this] {
        taken_ = id_->take_event();
        if (taken_ && taken_->type == RDMA_CM_EVENT_ESTABLISHED) shorten_rnr_timer();
      });
    }
  }

  void on_step_done() noexcept {
    if (!accepted_) return fail(accepted_.error());
    if (const std::optional<cm_event> event = std::exchange(taken_, std::nullopt)) handle(*event);
    take_events();
  }

  void handle(const cm_event& event) noexcept try {
    if (event.type == RDMA_CM_EVENT_ESTABLISHED) {
      finish(event);
    } else if (event.type == RDMA_CM_EVENT_DEVICE_REMOVAL ||
               event.type == RDMA_CM_EVENT_ADDR_CHANGE) {
      // These do not end a connect that is under way on the pool.
      observer_->on_failure(explain_end(event, *id_, info.side));
    } else if (event.type != RDMA_CM_EVENT_TIMEWAIT_EXIT) {
      fail(explain_end(event, *id_, info.side));
    }
  } catch (const std::bad_alloc&) {
    fail(out_of_memory());
  }

  void shorten_rnr_timer() const noexcept {
    if (!retries_for_ever_ || !info.local_device.capabilities().receiver_not_ready_retry) return;
    ibv_qp_attr sooner{.min_rnr_timer = rnr_timer_of_640_microseconds};
    ibv_modify_qp(id_->native()->qp, &sooner, IBV_QP_MIN_RNR_TIMER);
  }

  void finish(const cm_event& established) {
    stage_ = stage::connected;
    if (info.side == role::connecting) {
      note_read_depth(established);
      info.peer_private_data.assign(established.private_data().begin(),
                                    established.private_data().end());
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
  std::vector<std::byte> private_data_;
  /// What the slow steps leave.
  result<void> accepted_;
  std::optional<cm_event> taken_;
  slow_call step_{callback<>::to<&cm_endpoint::on_step_done>(this)};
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
