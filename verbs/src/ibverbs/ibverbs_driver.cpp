#include "ibverbs_driver.hpp"

#include <adverb/runtime/internal/descriptors.hpp>
#include <adverb/runtime/internal/shortage.hpp>
#include <adverb/verbs/internal/driver.hpp>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <limits>

namespace adverb::detail {
namespace {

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

device_capabilities capabilities_of(const ibv_device_attr& attributes, const ibv_port_attr& port,
                                    bool iwarp) noexcept {
  // Some providers encode a length of 2 GiB as 0, and Soft-iWARP states no limit.
  constexpr std::uint32_t longest_safe_message = 1U << 30U;
  // Providers that leave max_sge_rd at 0 mean "as for sends" on InfiniBand, and 1 on iWARP.
  const int default_read_elements = iwarp ? 1 : attributes.max_sge;
  return {
      .immediate_data = !iwarp,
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
  };
}

class ibverbs_driver final : public driver {
 public:
  static result<std::shared_ptr<driver>> open(ibv_context* context,
                                              const std::shared_ptr<open_device>& objects) {
    ibv_device_attr attributes{};
    ibv_port_attr port{};
    int status = ibv_query_device(context, &attributes);
    if (status == 0) status = ibv_query_port(context, 1, &port);
    if (status != 0) return error::from_errno(status, "query").with_peer(context->device->name);

    // Older kernels let a child of fork() take registered pages away from the device.
    if (ibv_is_fork_initialized() == IBV_FORK_DISABLED) ibv_fork_init();

    const bool iwarp = context->device->transport_type == IBV_TRANSPORT_IWARP;
    const bool ethernet = port.link_layer == IBV_LINK_LAYER_ETHERNET;
    auto opened = std::make_shared<ibverbs_driver>();
    opened->name = context->device->name;
    opened->kind = ethernet ? device_kind::roce : device_kind::infiniband;
    if (iwarp) opened->kind = device_kind::iwarp;
    opened->capabilities = capabilities_of(attributes, port, iwarp);
    opened->context = context;
    opened->flush_patience = flush_patience_of(attributes.vendor_id);
    opened->objects_ = objects;
    if (attributes.vendor_id == soft_iwarp_vendor) opened->cover_unusable_offset(*objects);
    return opened;
  }

  std::shared_ptr<void> keep_open() noexcept override { return objects_.lock(); }

  result<owned<ibv_pd>> create_domain() override {
    const auto objects = objects_.lock();
    if (!objects || objects->is_inherited()) return gone();
    ibv_pd* const domain = ibv_alloc_pd(context);
    if (domain == nullptr) {
      return shortage::from_device(errno, "create a protection domain on").with_peer(name);
    }
    return objects->own(domain, ibv_dealloc_pd, nullptr);
  }

  result<owned<ibv_mr>> register_memory(const owned<ibv_pd>& domain, std::span<std::byte> memory,
                                        unsigned native_access) override {
    const auto objects = objects_.lock();
    if (!objects || objects->is_inherited()) return gone();
    ibv_mr* const region =
        ibv_reg_mr_iova2(domain.get(), memory.data(), memory.size(),
                         reinterpret_cast<std::uintptr_t>(memory.data()), native_access);
    if (region == nullptr) {
      return pinning_error("register memory with", memory.size(), "bytes").with_peer(name);
    }
    return objects->own(region, ibv_dereg_mr, domain);
  }

  result<owned<ibv_comp_channel>> create_channel() override {
    const auto objects = objects_.lock();
    if (!objects || objects->is_inherited()) return gone();
    ibv_comp_channel* const channel = ibv_create_comp_channel(context);
    if (channel == nullptr) {
      return error::from_errno(errno, "create a completion channel on").with_peer(name);
    }
    set_nonblocking(channel->fd);
    // Every queue of a reactor's keeps its channel, and so the device stays open for them.
    return objects->own(channel, ibv_destroy_comp_channel, objects);
  }

  result<owned<ibv_cq>> create_completion_queue(const owned<ibv_comp_channel>& channel,
                                                std::uint32_t depth, void* identity) override {
    const int vector = next_vector_++ % std::max(context->num_comp_vectors, 1);
    ibv_cq* const queue =
        ibv_create_cq(context, static_cast<int>(depth), identity, channel.get(), vector);
    if (queue == nullptr) {
      return pinning_error("create a completion queue on", depth, "entries").with_peer(name);
    }
    return objects_.lock()->own(queue, ibv_destroy_cq, channel);
  }

  result<owned<ibv_srq>> create_shared_receive_queue(const owned<ibv_pd>& domain,
                                                     std::uint32_t depth, void* identity) override {
    ibv_srq_init_attr attributes{identity, {.max_wr = depth, .max_sge = 1}};
    ibv_srq* const queue = ibv_create_srq(domain.get(), &attributes);
    if (queue == nullptr) return pinning_error("", depth, "entries");
    return objects_.lock()->own(queue, ibv_destroy_srq, domain);
  }

  ibv_cq* take_completion_event(ibv_comp_channel& channel) noexcept override {
    // Not a plain read of the descriptor: some providers update their arming state in this call.
    ibv_cq* queue = nullptr;
    void* identity = nullptr;
    if (ibv_get_cq_event(&channel, &queue, &identity) != 0) return nullptr;
    // There is one event for each sleep, so acknowledging them in batches would gain nothing.
    ibv_ack_cq_events(queue, 1);
    return queue;
  }

  std::optional<device_event> take_device_event() noexcept override {
    ibv_async_event event{};
    if (ibv_get_async_event(context, &event) != 0) return std::nullopt;
    // Until the acknowledgement, nobody can finish destroying the event's subject.
    const device_event copy = device_event::copy_of(event);
    ibv_ack_async_event(&event);
    return copy;
  }

 private:
  static constexpr std::uint32_t soft_iwarp_vendor = 0x626d74;
  static constexpr std::uint32_t soft_roce_vendor = 0xffffff;

  /// Soft-iWARP flushes inside the call that fails a queue pair, and Soft-RoCE just after it,
  /// in older kernels without LAST_WQE_REACHED. A NIC must send that, so its limit only guards
  /// against a lost event.
  static duration flush_patience_of(std::uint32_t vendor) noexcept {
    if (vendor == soft_iwarp_vendor) return duration::zero();
    if (vendor == soft_roce_vendor) return std::chrono::milliseconds{100};
    return std::chrono::minutes{1};
  }

  /// Soft-iWARP maps each queue at the first free offset of its device, and its provider takes the
  /// offset 576 KiB to mean a failure. No queue starts there while this one, of 1 MiB, lies across
  /// it.
  void cover_unusable_offset(open_device& objects) {
    if (ibv_cq* const queue = ibv_create_cq(context, 1 << 15, nullptr, nullptr, 0)) {
      cover_ = objects.own(queue, ibv_destroy_cq, nullptr);
    }
  }

  [[nodiscard]] error gone() const {
    if (!objects_.expired()) return inherited_error("use").with_peer(name);
    return error{errc::device_failure, "use"}.with_peer(name).with_cause("the device was removed");
  }

  std::weak_ptr<open_device> objects_;
  owned<ibv_cq> cover_;
  std::atomic<std::uint16_t> next_vector_ = 0;
};

}  // namespace

result<std::shared_ptr<driver>> make_ibverbs_driver(ibv_context* context,
                                                    const std::shared_ptr<open_device>& opened) {
  return ibverbs_driver::open(context, opened);
}

}  // namespace adverb::detail
