#include "path_probe.hpp"

#include <adverb/runtime/internal/out_of_memory.hpp>
#include <adverb/runtime/internal/slow_call.hpp>
#include <adverb/runtime/sleep.hpp>

#include <algorithm>
#include <chrono>

namespace adverb::detail {
namespace {

queue_pair_options probe_options() noexcept {
  return {.outgoing_reads = 1, .incoming_reads = 1, .ack_timeout = std::chrono::milliseconds{100}};
}

}  // namespace

result<std::shared_ptr<path_probe>> path_probe::create(const rdma_port& port,
                                                       const fabric_settings& settings) noexcept
    try {
  driver& device = driver::of(port.device);
  const std::shared_ptr<void> open = device.keep_open();
  auto made = std::make_shared<path_probe>(manual_end{port, settings});
  const auto domain = device.create_domain();
  if (!domain) return domain.error();
  const auto queue = device.create_completion_queue(nullptr, 3, nullptr);
  if (!queue) return queue.error();
  ibv_qp_init_attr attributes{
      .send_cq = queue->get(), .recv_cq = queue->get(), .cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC};
  const result<ibv_qp*> created = made->end_.create({*domain, *queue, *queue}, attributes);
  if (!created) return created.error();
  return destroyed_off_reactor(std::move(made));
} catch (const std::bad_alloc&) {
  return out_of_memory();
}

result<void> path_probe::connect(const queue_pair_address& peer) const {
  const std::shared_ptr<void> open = driver::of(end_.port().device).keep_open();
  if (!open) return error{errc::device_failure}.with_cause("the device was removed");
  return end_.connect(probe_options(), peer);
}

queue_pair_address path_probe::address() const noexcept { return end_.address(probe_options()); }

task<result<void>> path_probe::cross() {
  using namespace std::chrono_literals;
  const error broken = error{errc::device_failure}.with_cause("the device refused a probe");
  const std::shared_ptr<void> open = driver::of(end_.port().device).keep_open();
  // No key is checked for a WRITE of no bytes.
  ibv_send_wr write{.opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED};
  ibv_send_wr* refused = nullptr;
  if (!open || ibv_post_send(end_.native(), &write, &refused) != 0) co_return broken;

  // It is one CQE, which is not worth a completion channel.
  ibv_wc completion{};
  for (duration pause = 20us;; pause = std::min<duration>(2 * pause, 5ms)) {
    const int count = ibv_poll_cq(end_.native()->send_cq, 1, &completion);
    if (count < 0) co_return broken;
    if (count > 0) break;
    const result<void> slept = co_await sleep_for(pause);
    if (!slept) co_return slept;
  }
  // A NAK has crossed the path too.
  if (completion.status == IBV_WC_SUCCESS || completion.status == IBV_WC_REM_ACCESS_ERR)
    co_return {};
  co_return error{errc::timed_out}.with_cause("no packet came back ({})",
                                              ibv_wc_status_str(completion.status));
}

}  // namespace adverb::detail
