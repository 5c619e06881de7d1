#include "ibverbs_driver.hpp"

#include <adverb/runtime/internal/descriptors.hpp>
#include <adverb/runtime/internal/shortage.hpp>
#include <adverb/runtime/internal/slow_call.hpp>
#include <adverb/verbs/internal/driver.hpp>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <limits>

namespace adverb::detail {
namespace {

constinit const unload_guard before_verbs_unloads;

constexpr std::uint32_t erdma_vendor = 0x1ded;
constexpr std::uint32_t soft_iwarp_vendor = 0x626d74;
constexpr std::uint32_t soft_roce_vendor = 0xffffff;

/// The error for `errno` after a call that pins memory, which queues do as well as regions.
error pinning_error(literal operation, std::size_t count, std::string_view unit) {
  const error failure = shortage::from_pinning(errno, operation);
  return failure.with_cause("{} {}", count, unit);
}

template <class Narrow>
Narrow clamped(int value) noexcept {
  return static_cast<Narrow>(
      std::clamp<std::int64_t>(value, 0, std::numeric_limits<Narrow>::max()));
}

/// The flag speaks for the kernel's driver. Some providers lack the opcode in spite of it, and no
/// query tells of that, so this names the vendors whose providers are known to have it.
/// Soft-iWARP has it, but fails one that is inline.
bool sends_with_invalidate(const ibv_device_attr& attributes) noexcept {
  constexpr std::uint32_t mellanox_vendor = 0x02c9;
  const std::uint32_t vendor = attributes.vendor_id;
  return (attributes.device_cap_flags & IBV_DEVICE_MEM_MGT_EXTENSIONS) != 0 &&
         (vendor == mellanox_vendor || vendor == soft_roce_vendor);
}

device_capabilities capabilities_of(const ibv_device_attr& attributes, const ibv_port_attr& port,
                                    bool iwarp) noexcept {
  constexpr unsigned type_2_windows = IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B;
  // Some providers encode a length of 2 GiB as 0, and Soft-iWARP states no limit.
  constexpr std::uint32_t longest_safe_message = 1U << 30U;
  // Providers that leave max_sge_rd at 0 mean "as for sends" on InfiniBand, and 1 on iWARP.
  const int default_read_elements = iwarp ? 1 : attributes.max_sge;
  return {
      // No query tells of it. Of the iWARP devices, only erdma has it on SENDs as well as WRITEs.
      .immediate_data = !iwarp || attributes.vendor_id == erdma_vendor,
      .atomics = attributes.atomic_cap != IBV_ATOMIC_NONE,
      .fenced_reads = !iwarp,
      .receiver_not_ready_retry = !iwarp,
      .acknowledged_sends = !iwarp,
      .reads_need_remote_write = iwarp,
      .max_message_bytes = port.max_msg_sz == 0 ? longest_safe_message
                                                : std::min(port.max_msg_sz, longest_safe_message),
      .max_queue_depth = clamped<std::uint32_t>(attributes.max_qp_wr),
      .max_completion_queue_depth = clamped<std::uint32_t>(attributes.max_cqe),
      .max_shared_receives =
          attributes.max_srq > 0 ? clamped<std::uint32_t>(attributes.max_srq_wr) : 0,
      .max_elements = clamped<std::uint32_t>(attributes.max_sge),
      .max_read_elements = clamped<std::uint32_t>(
          attributes.max_sge_rd > 0 ? attributes.max_sge_rd : default_read_elements),
      .max_outgoing_reads = clamped<std::uint8_t>(attributes.max_qp_init_rd_atom),
      .max_incoming_reads = clamped<std::uint8_t>(attributes.max_qp_rd_atom),
      // The iWARP providers that have any windows can bind only those of type 1.
      .memory_windows = !iwarp && (attributes.device_cap_flags & type_2_windows) != 0,
      .manual_connections = !iwarp,
      .remote_invalidation = sends_with_invalidate(attributes),
  };
}

/// Soft-iWARP flushes inside the call that fails a queue pair, and Soft-RoCE just after it,
/// in older kernels without LAST_WQE_REACHED. A NIC must send that, so its limit only guards
/// against a lost event.
duration flush_patience_of(std::uint32_t vendor) noexcept {
  if (vendor == soft_iwarp_vendor) return duration::zero();
  if (vendor == soft_roce_vendor) return std::chrono::milliseconds{100};
  return std::chrono::minutes{1};
}

/// The first port that is active, or else the first. Ports can differ in their link layer.
result<ibv_port_attr> query_main_port(ibv_context* context, std::uint8_t ports) {
  ibv_port_attr chosen{};
  for (std::uint8_t number = ports; number > 0; --number) {
    ibv_port_attr port{};
    const int status = ibv_query_port(context, number, &port);
    if (status != 0) return error::from_errno(status, "query");
    if (port.state == IBV_PORT_ACTIVE || chosen.state != IBV_PORT_ACTIVE) chosen = port;
  }
  return chosen;
}

}  // namespace

result<std::shared_ptr<driver>> ibverbs_driver::open(ibv_context* context,
                                                     const std::shared_ptr<open_device>& objects) {
  const ibv_transport_type transport = context->device->transport_type;
  if (transport != IBV_TRANSPORT_IB && transport != IBV_TRANSPORT_IWARP) {
    return error{errc::unsupported, "use"}
        .with_peer(context->device->name)
        .with_cause("it has no reliable connections, like every EFA and usNIC device");
  }
  auto opened = std::make_shared<ibverbs_driver>();
  ibv_device_attr& attributes = opened->attributes_;
  if (const int status = ibv_query_device(context, &attributes); status != 0)
    return error::from_errno(status, "query").with_peer(context->device->name);
  const result<ibv_port_attr> port = query_main_port(context, attributes.phys_port_cnt);
  if (!port) return port.error().with_peer(context->device->name);

  // Older kernels let a child of fork() take registered pages away from the device.
  if (ibv_is_fork_initialized() == IBV_FORK_DISABLED) ibv_fork_init();

  const bool iwarp = transport == IBV_TRANSPORT_IWARP;
  const bool ethernet = port->link_layer == IBV_LINK_LAYER_ETHERNET;
  opened->name = context->device->name;
  opened->kind = ethernet ? device_kind::roce : device_kind::infiniband;
  if (iwarp) opened->kind = device_kind::iwarp;
  opened->capabilities = capabilities_of(attributes, *port, iwarp);
  opened->context = context;
  opened->port_count = attributes.phys_port_cnt;
  opened->is_slow = true;
  opened->posting_raises_sigpipe = attributes.vendor_id == soft_iwarp_vendor;
  opened->flush_patience = flush_patience_of(attributes.vendor_id);
  opened->objects_ = objects;
  if (attributes.vendor_id == soft_iwarp_vendor) opened->cover_unusable_offset(*objects);
  return opened;
}

/// Soft-iWARP maps each queue at the first free offset of its device, and its provider takes the
/// offset 576 KiB to mean a failure. No queue starts there while this one, of 1 MiB, lies across
/// it.
void ibverbs_driver::cover_unusable_offset(open_device& objects) {
  if (ibv_cq* const queue = ibv_create_cq(context, 1 << 15, nullptr, nullptr, 0)) {
    cover_ = objects.own(queue, ibv_destroy_cq, nullptr);
  }
}

result<std::shared_ptr<open_device>> ibverbs_driver::usable() const {
  std::shared_ptr<open_device> objects = objects_.lock();
  if (objects && !objects->is_inherited()) return objects;
  if (objects) return inherited_error("use").with_peer(name);
  return error{errc::device_failure, "use"}.with_peer(name).with_cause("the device was removed");
}

result<driver::owned<ibv_pd>> ibverbs_driver::create_domain() {
  const auto objects = usable();
  if (!objects) return objects.error();
  ibv_pd* const domain = ibv_alloc_pd(context);
  if (domain == nullptr) {
    return shortage::from_device(errno, "create a protection domain on").with_peer(name);
  }
  return destroyed_off_reactor((*objects)->own(domain, ibv_dealloc_pd, nullptr));
}

result<driver::owned<ibv_comp_channel>> ibverbs_driver::create_channel() {
  const auto objects = usable();
  if (!objects) return objects.error();
  ibv_comp_channel* const channel = ibv_create_comp_channel(context);
  if (channel == nullptr) {
    return error::from_errno(errno, "create a completion channel on").with_peer(name);
  }
  set_nonblocking(channel->fd);
  // Every queue of a reactor's keeps its channel, and so the device stays open for them.
  return (*objects)->own(channel, ibv_destroy_comp_channel, *objects);
}

result<driver::owned<ibv_cq>> ibverbs_driver::create_completion_queue(
    const owned<ibv_comp_channel>& channel, std::uint32_t depth, void* identity) {
  const auto objects = usable();
  if (!objects) return objects.error();
  const int vector = next_vector_++ % std::max(context->num_comp_vectors, 1);
  ibv_cq* const queue =
      ibv_create_cq(context, static_cast<int>(depth), identity, channel.get(), vector);
  if (queue == nullptr) {
    return pinning_error("create a completion queue on", depth, "entries").with_peer(name);
  }
  return destroyed_off_reactor((*objects)->own(queue, ibv_destroy_cq, channel));
}

result<driver::owned<ibv_srq>> ibverbs_driver::create_shared_receive_queue(
    const owned<ibv_pd>& domain, std::uint32_t depth, void* identity) {
  ibv_srq_init_attr attributes{identity, {.max_wr = depth, .max_sge = 1}};
  ibv_srq* const queue = ibv_create_srq(domain.get(), &attributes);
  if (queue == nullptr) return pinning_error("", depth, "entries");
  return objects_.lock()->own(queue, ibv_destroy_srq, domain);
}

result<driver::owned<ibv_qp>> ibverbs_driver::create_queue_pair(const queue_pair_parents& parents,
                                                                ibv_qp_init_attr& attributes) {
  const auto objects = usable();
  if (!objects) return objects.error();
  auto kept = std::make_shared<queue_pair_parents>(parents);
  ibv_qp* const pair = ibv_create_qp(parents.domain.get(), &attributes);
  if (pair == nullptr) {
    const error failure = shortage::from_pinning(errno, "");
    return failure.with_cause("cannot create a queue pair on {}", name);
  }
  return (*objects)->own(pair, ibv_destroy_qp, std::move(kept));
}

driver::owned<ibv_td> ibverbs_driver::create_thread_domain() {
  const auto objects = usable();
  ibv_td_init_attr attributes{};
  ibv_td* const thread = objects ? ibv_alloc_td(context, &attributes) : nullptr;
  if (thread == nullptr) return nullptr;
  return destroyed_off_reactor((*objects)->own(thread, ibv_dealloc_td, nullptr));
}

driver::owned<ibv_pd> ibverbs_driver::join(const owned<ibv_pd>& domain,
                                           const owned<ibv_td>& thread) {
  const auto objects = usable();
  if (!objects || !thread) return domain;
  auto parents = std::make_shared<std::pair<owned<ibv_pd>, owned<ibv_td>>>(domain, thread);
  ibv_parent_domain_init_attr attributes{.pd = domain.get(), .td = thread.get()};
  ibv_pd* const both = ibv_alloc_parent_domain(context, &attributes);
  return both != nullptr ? (*objects)->own(both, ibv_dealloc_pd, std::move(parents)) : domain;
}

ibv_cq* ibverbs_driver::take_completion_event(ibv_comp_channel& channel) noexcept {
  // Not a plain read of the descriptor: some providers update their arming state in this call.
  ibv_cq* queue = nullptr;
  void* identity = nullptr;
  if (ibv_get_cq_event(&channel, &queue, &identity) != 0) return nullptr;
  // There is one event for each sleep, so acknowledging them in batches would gain nothing.
  ibv_ack_cq_events(queue, 1);
  return queue;
}

std::optional<device_event> ibverbs_driver::take_device_event() noexcept {
  ibv_async_event event{};
  if (ibv_get_async_event(context, &event) != 0) return std::nullopt;
  // Until the acknowledgement, nobody can finish destroying the event's subject.
  const device_event copy = device_event::copy_of(event);
  ibv_ack_async_event(&event);
  return copy;
}

}  // namespace adverb::detail
