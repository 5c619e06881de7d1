#include "cm_id.hpp"

#include <adverb/runtime/internal/descriptors.hpp>
#include <adverb/runtime/internal/out_of_memory.hpp>
#include <adverb/runtime/internal/shortage.hpp>
#include <adverb/verbs/internal/rdma_devices.hpp>
#include <adverb/verbs/internal/sigpipe_guard.hpp>

#include <poll.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>

namespace adverb::detail {
namespace {

constinit std::atomic<std::size_t> accepted_ids_going = 0;

result<rdma_event_channel*> open_channel() {
  // librdmacm would wait five seconds for a missing node to appear.
  const bool has_node = ::access("/dev/infiniband/rdma_cm", F_OK) == 0;
  rdma_event_channel* const channel = has_node ? rdma_create_event_channel() : nullptr;
  if (channel == nullptr && (errno == ENODEV || errno == ENOENT || errno == ENOSYS)) {
    if (const result<void> room = shortage::check_descriptors(); !room) return room.error();
    return error{errc::no_device}
        .with_cause("this host has none, or lacks the rdma_ucm module")
        .with_remedy("tcp:// works without one");
  }
  if (channel == nullptr) return error::from_errno(errno, "open an rdma_cm channel");
  set_nonblocking(channel->fd);
  return channel;
}

}  // namespace

result<std::shared_ptr<cm_id>> cm_id::open() {
  auto made = std::make_shared<cm_id>();
  const result<rdma_event_channel*> channel = open_channel();
  if (!channel) return channel.error();
  made->channel_ = *channel;
  return made;
}

result<std::shared_ptr<cm_id>> cm_id::create() {
  result<std::shared_ptr<cm_id>> made = open();
  if (made && rdma_create_id((*made)->channel_, &(*made)->id_, nullptr, RDMA_PS_TCP) != 0) {
    return error::from_errno(errno, "create an rdma_cm id");
  }
  return made;
}

result<std::shared_ptr<cm_id>> cm_id::adopt(rdma_cm_id* request) noexcept {
  result<std::shared_ptr<cm_id>> adopted = or_out_of_memory("accept a connection", open);
  if (!adopted) return adopted;
  if (rdma_migrate_id(request, (*adopted)->channel_) != 0)
    return error::from_errno(errno, "move an rdma_cm id");
  (*adopted)->id_ = request;
  return adopted;
}

cm_id::cm_id() noexcept { note_use_of_librdmacm(); }

cm_id::~cm_id() {
  on_fork_.disable();
  if (is_inherited()) return;
  const sigpipe_guard guard;
  destroy_queue_pair();
  if (id_ != nullptr) rdma_destroy_id(id_);
  if (channel_ != nullptr) rdma_destroy_event_channel(channel_);
  if (is_counted_as_going_) --accepted_ids_going;
  if (device_is_going_) release_removed_devices();
}

void cm_id::note_accepted_is_going() noexcept {
  if (!is_inherited() && !std::exchange(is_counted_as_going_, true)) ++accepted_ids_going;
}

bool cm_id::any_accepted_is_going() noexcept { return accepted_ids_going > 0; }

void cm_id::leave_to_parent() noexcept {
  accepted_ids_going = 0;
  if (channel_ != nullptr) ::close(std::exchange(channel_->fd, -1));
}

result<ibv_qp*> cm_id::create_queue_pair(const queue_pair_parents& parents,
                                         ibv_qp_init_attr& attributes) {
  // It differs from librdmacm's only in a child of fork().
  id_->verbs = parents.domain->context;
  if (rdma_create_qp(id_, parents.domain.get(), &attributes) != 0) {
    const error failure = shortage::from_pinning(errno, "");
    return failure.with_cause("cannot create a queue pair");
  }
  parents_ = parents;
  return id_->qp;
}

void cm_id::destroy_queue_pair() noexcept {
  if (id_ != nullptr && id_->qp != nullptr) rdma_destroy_qp(id_);
  parents_ = {};
}

result<void> cm_id::set_option(int name, std::uint8_t value) const {
  if (rdma_set_option(id_, RDMA_OPTION_ID, name, &value, sizeof value) == 0) return {};
  return error::from_errno(errno, "").with_cause("cannot set an rdma_cm option");
}

bool cm_id::bind(const socket_address& local) const noexcept {
  // It takes a pointer to non-const, and changes nothing.
  return rdma_bind_addr(id_, const_cast<sockaddr*>(local.native_handle())) == 0;
}

bool cm_id::has_event() const noexcept {
  pollfd asked{.fd = fd(), .events = POLLIN};
  return ::poll(&asked, 1, 0) > 0;
}

std::optional<cm_event> cm_id::take_event() noexcept {
  rdma_cm_event* event = nullptr;
  if (rdma_get_cm_event(channel_, &event) != 0) return std::nullopt;
  const int number = errno;
  const rdma_conn_param& parameters = event->param.conn;
  const auto* const data = static_cast<const std::byte*>(parameters.private_data);
  cm_event copy{event->event, event->status, event->id, parameters.initiator_depth,
                parameters.responder_resources};
  // That is no errno, but what a call of librdmacm's own returned.
  copy.is_local_failure = copy.status == -1;
  if (copy.is_local_failure) copy.status = -number;
  if (data != nullptr) copy.private_size = parameters.private_data_len;
  std::copy_n(data, copy.private_size, copy.private_bytes.begin());
  rdma_ack_cm_event(event);
  if (copy.type == RDMA_CM_EVENT_DEVICE_REMOVAL) device_is_going_ = true;
  return copy;
}

bool cm_id::withdrawn() const noexcept {
  ibv_qp_attr attributes{.qp_state = IBV_QPS_INIT};
  int mask = 0;
  return rdma_init_qp_attr(id_, &attributes, &mask) != 0;
}

socket_address cm_id::local_address() const noexcept {
  return socket_address{*rdma_get_local_addr(id_)};
}

socket_address cm_id::peer_address() const noexcept {
  return socket_address{*rdma_get_peer_addr(id_)};
}

}  // namespace adverb::detail
