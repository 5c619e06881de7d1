#include <adverb/verbs/internal/simulated_device.hpp>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "builtin/builtin_driver.hpp"
#include "builtin/soft_queue_pair.hpp"
#include "iwarp_requester.hpp"
#include "simulated_ring.hpp"

namespace adverb::detail {
namespace builtin {
namespace {

/// Now and then stops a chain at one of its requests, having posted those before it.
template <class Request, int (soft_queue_pair::*Post)(Request*, Request**) noexcept>
int post_or_refuse(ibv_qp* native, Request* first, Request** refused) noexcept {
  auto& pair = static_cast<soft_queue_pair&>(*native);
  device_quirks& quirks = static_cast<simulated_ring&>(*native->send_cq).quirks();
  Request** link = &first;
  while (*link != nullptr && !quirks.random.one_in(quirks.refuses_one_post_in)) {
    link = &(*link)->next;
  }
  Request* const unlucky = std::exchange(*link, nullptr);
  const int status = (pair.*Post)(first, refused);
  *link = unlucky;
  if (status != 0 || unlucky == nullptr) return status;
  *refused = unlucky;
  // Soft-iWARP can name a refused request and still return 0.
  return quirks.like_iwarp ? 0 : ENOMEM;
}

class simulated_driver final : public builtin_driver {
 public:
  explicit simulated_driver(std::shared_ptr<device_quirks> quirks) : quirks_(std::move(quirks)) {
    name = "simulated";
    if (quirks_->minimal_nic) capabilities.max_completion_queue_depth = 512;
    if (quirks_->like_iwarp) {
      capabilities.immediate_data = capabilities.atomics = capabilities.fenced_reads = false;
      capabilities.receiver_not_ready_retry = capabilities.acknowledged_sends = false;
      capabilities.reads_need_remote_write = true;
      capabilities.memory_windows = false;
      capabilities.max_read_elements = 1;
    }
    context->ops.post_send = post_or_refuse<ibv_send_wr, &soft_queue_pair::post_send>;
    context->ops.post_recv = post_or_refuse<ibv_recv_wr, &soft_queue_pair::post_recv>;
    context->ops.poll_cq = [](ibv_cq* queue, int count, ibv_wc* into) {
      return static_cast<simulated_ring*>(queue)->poll_visible(
          {into, static_cast<std::size_t>(count)});
    };
    context->ops.req_notify_cq = [](ibv_cq* queue, int /*solicited_only*/) {
      static_cast<simulated_ring*>(queue)->request_event();
      return 0;
    };
  }

  [[nodiscard]] ibv_qp_cap grant(ibv_qp_cap wanted) const noexcept override {
    if (quirks_->minimal_nic) {
      wanted.max_send_wr = std::min(wanted.max_send_wr, 4U);
      wanted.max_recv_wr = std::min(wanted.max_recv_wr, 16U);
    }
    return wanted;
  }

  [[nodiscard]] std::unique_ptr<requester> make_requester(
      connection_context& connection, const ibv_qp_cap& capacity) const override {
    if (quirks_->like_iwarp) return std::make_unique<iwarp_requester>(connection, capacity);
    return builtin_driver::make_requester(connection, capacity);
  }

  result<owned<ibv_mr>> register_memory(const owned<ibv_pd>& domain, std::span<std::byte> memory,
                                        unsigned native_access) override {
    if (quirks_->random.one_in(quirks_->fails_one_registration_in)) {
      return error::from_errno(ENOMEM, "register memory with").with_peer(name);
    }
    return builtin_driver::register_memory(domain, memory, native_access);
  }

  result<owned<ibv_cq>> create_completion_queue(const owned<ibv_comp_channel>& channel,
                                                std::uint32_t depth, void* identity) override {
    auto ring = std::make_shared<simulated_ring>(
        std::static_pointer_cast<completion_channel>(channel), depth, identity, quirks_);
    rings.push_back(*ring);
    return ring;
  }

  intrusive_list<simulated_ring> rings;

 private:
  void draw_key(std::uint32_t& key) noexcept override {
    key = static_cast<std::uint32_t>(quirks_->random.below(UINT32_MAX));
  }

  std::shared_ptr<device_quirks> quirks_;
};

constinit thread_local const device* this_thread_device = nullptr;

}  // namespace
}  // namespace builtin

simulated_device::simulated_device(std::shared_ptr<device_quirks> quirks)
    : device_(std::make_shared<builtin::simulated_driver>(std::move(quirks))) {
  builtin::this_thread_device = &device_;
}

simulated_device::~simulated_device() { builtin::this_thread_device = nullptr; }

const device* simulated_device::of_this_thread() noexcept { return builtin::this_thread_device; }

void simulated_device::work_alone() noexcept {
  for (auto& ring : static_cast<builtin::simulated_driver&>(driver::of(device_)).rings)
    ring.work_alone();
}

}  // namespace adverb::detail
