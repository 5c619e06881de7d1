#include "builtin_driver.hpp"

#include <adverb/verbs/detail/opcodes.hpp>

#include <sys/random.h>

#include "completion_ring.hpp"
#include "key_table.hpp"
#include "soft_queue_pair.hpp"
#include "soft_shared_queue.hpp"

namespace adverb::detail::builtin {

builtin_driver::builtin_driver() {
  name = "builtin";
  capabilities = {.immediate_data = true,
                  .atomics = true,
                  .fenced_reads = true,
                  .receiver_not_ready_retry = true,
                  .acknowledged_sends = true,
                  .max_message_bytes = max_message_bytes,
                  .max_queue_depth = 1U << 15U,
                  .max_completion_queue_depth = 1U << 22U,
                  .max_shared_receives = 1U << 20U,
                  .max_elements = most_elements,
                  .max_read_elements = most_elements,
                  .max_outgoing_reads = 128,
                  .max_incoming_reads = 128,
                  .memory_windows = true};
  is_cpu = true;
  context = &native_;
  native_.cmd_fd = native_.async_fd = -1;
  native_.num_comp_vectors = 1;
  native_.ops.post_send = [](ibv_qp* pair, ibv_send_wr* first, ibv_send_wr** refused) {
    return static_cast<soft_queue_pair*>(pair)->post_send(first, refused);
  };
  native_.ops.post_recv = [](ibv_qp* pair, ibv_recv_wr* first, ibv_recv_wr** refused) {
    return static_cast<soft_queue_pair*>(pair)->post_recv(first, refused);
  };
  native_.ops.post_srq_recv = [](ibv_srq* shared, ibv_recv_wr* first, ibv_recv_wr** refused) {
    return static_cast<soft_shared_queue*>(shared)->post(first, refused);
  };
  native_.ops.poll_cq = [](ibv_cq* queue, int count, ibv_wc* into) {
    return static_cast<completion_ring*>(queue)->poll({into, static_cast<std::size_t>(count)});
  };
  native_.ops.req_notify_cq = [](ibv_cq* queue, int /*solicited_only*/) {
    static_cast<completion_ring*>(queue)->arm();
    return 0;
  };
}

result<driver::owned<ibv_pd>> builtin_driver::create_domain() {
  return std::make_shared<key_table>(context);
}

result<driver::owned<ibv_mr>> builtin_driver::register_memory(const owned<ibv_pd>& domain,
                                                              std::span<std::byte> memory,
                                                              unsigned native_access) {
  return std::make_shared<registration>(std::static_pointer_cast<key_table>(domain), memory,
                                        native_access,
                                        key_table::key_source::to<&builtin_driver::draw_key>(this));
}

result<driver::owned<ibv_mw>> builtin_driver::create_window(const owned<ibv_pd>& domain) {
  return std::make_shared<soft_window>(std::static_pointer_cast<key_table>(domain),
                                       key_table::key_source::to<&builtin_driver::draw_key>(this));
}

bool builtin_driver::try_change_window(const ibv_send_wr& request) noexcept {
  auto& window = static_cast<soft_window&>(*request.bind_mw.mw);
  if (request.opcode == IBV_WR_BIND_MW) {
    window.bind(request.bind_mw.rkey, request.bind_mw.bind_info);
  } else {
    window.invalidate();
  }
  return true;
}

result<driver::owned<ibv_comp_channel>> builtin_driver::create_channel() {
  result<wakeup> signal = wakeup::create();
  if (!signal) return signal.error();
  return std::make_shared<completion_channel>(context, std::move(*signal));
}

result<driver::owned<ibv_cq>> builtin_driver::create_completion_queue(
    const owned<ibv_comp_channel>& channel, std::uint32_t depth, void* identity) {
  return std::make_shared<completion_ring>(std::static_pointer_cast<completion_channel>(channel),
                                           depth, identity);
}

result<driver::owned<ibv_srq>> builtin_driver::create_shared_receive_queue(
    const owned<ibv_pd>& domain, std::uint32_t depth, void* identity) {
  return std::make_shared<soft_shared_queue>(domain, depth, identity);
}

ibv_cq* builtin_driver::take_completion_event(ibv_comp_channel& channel) noexcept {
  return static_cast<completion_channel&>(channel).take_event();
}

std::unique_ptr<requester> builtin_driver::make_requester(connection_context& connection,
                                                          const ibv_qp_cap& capacity) const {
  return std::make_unique<requester>(connection, capacity);
}

// Not a thread's std::random_device, whose destructor would keep a plug-in from being unloaded.
void builtin_driver::draw_key(std::uint32_t& key) noexcept {
  expects(::getentropy(&key, sizeof key) == 0, "the kernel must supply random numbers");
}

}  // namespace adverb::detail::builtin
