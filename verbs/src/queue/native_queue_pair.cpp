#include "native_queue_pair.hpp"

#include <adverb/runtime/internal/rare_state.hpp>

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "memory/domain_state.hpp"

namespace adverb::detail {

result<request_rules> native_queue_pair::create(
    const protection_domain& domain, queue_pair_options& options,
    const std::optional<counted_ptr<shared_receive_state>>& receive_queue) {
  const device& on = status_.info().local_device;
  const device_capabilities& can = on.capabilities();
  const auto with_context = [this](const error& failure) {
    return status_.with_context(failure, set_up_operation(status_.info().side));
  };
  const domain_state& members = domain_state::of(domain);
  const auto index = members.index_of(on);
  if (!index && members.process.is_inherited()) return with_context(inherited_error());
  if (!index) {
    return with_context(
        error{errc::no_device}.with_cause("the protection domain does not span {}", on.name()));
  }
  if (receive_queue) {
    const result<void> fits = (*receive_queue)->check_member(domain, on);
    if (!fits) return with_context(fits.error());
    options.receive_depth = 0;
  }
  const std::uint64_t slots = std::uint64_t{options.send_depth} + options.receive_depth;
  if (std::max(options.send_depth, options.receive_depth) > can.max_queue_depth ||
      slots > can.max_completion_queue_depth) {
    return with_context(error{errc::too_large}.with_cause(
        "{} allows a depth of {} for each queue, and of {} for both", on.name(),
        can.max_queue_depth, can.max_completion_queue_depth));
  }
  options.outgoing_reads = std::min(options.outgoing_reads, can.max_outgoing_reads);
  options.incoming_reads = std::min(options.incoming_reads, can.max_incoming_reads);
  if (!can.receiver_not_ready_retry) options.rnr_retry = 0;

  auto attached =
      completion_engine::attach(on, static_cast<std::uint32_t>(slots),
                                {callback<const error&>::to<&connection_status::fail>(&status_),
                                 callback<>::to<&native_queue_pair::on_first_message>(this)});
  if (!attached) return attached.error();
  attachment_ = std::move(*attached);
  shared_receives_ = receive_queue;
  const result<queue_pair_limits> granted = create_handle(members.natives[*index], options);
  if (!granted) return with_context(granted.error());
  number_ = handle_->qp_num;
  if (shared_receives_) number_ = (*shared_receives_)->members().add(number_, status_);
  return request_rules{&members, *index, *granted, can};
}

result<queue_pair_limits> native_queue_pair::create_handle(const driver::owned<ibv_pd>& domain,
                                                           const queue_pair_options& options) {
  constexpr std::uint32_t most_inline_bytes = 1024;
  constexpr std::uint32_t inline_step = 16;
  const device_capabilities& device = status_.info().local_device.capabilities();
  queue_pair_parents parents{domain, completions().native(), completions().native()};
  if (shared_receives_) {
    parents.receive_completions = (*shared_receives_)->queue();
    parents.shared_receives = (*shared_receives_)->native();
  }
  const std::uint32_t elements = std::min(options.max_elements, device.max_elements);
  ibv_qp_cap wanted{options.send_depth, options.receive_depth, elements, elements,
                    std::min(options.max_inline_bytes, most_inline_bytes)};
  ibv_qp_init_attr attributes{};
  // No device states how much goes inline. It only refuses a queue pair that asks for more.
  for (;; wanted.max_inline_data = (wanted.max_inline_data - 1) / inline_step * inline_step) {
    attributes = {.qp_context = attachment_->identity(),
                  .send_cq = parents.send_completions.get(),
                  .recv_cq = parents.receive_completions.get(),
                  .srq = parents.shared_receives.get(),
                  .cap = wanted,
                  .qp_type = IBV_QPT_RC};
    const result<ibv_qp*> created = endpoint_->create_queue_pair(parents, attributes, *this);
    handle_ = created.value_or(nullptr);
    if (created) break;
    if (wanted.max_inline_data == 0) return created.error();
  }
  // Some devices grant less than they were asked for. More than that has no room reserved.
  const ibv_qp_cap& granted = attributes.cap;
  const std::uint32_t max_elements = std::min(
      {elements, granted.max_send_sge, shared_receives_ ? elements : granted.max_recv_sge});
  return queue_pair_limits{
      .send_depth = std::min(wanted.max_send_wr, granted.max_send_wr),
      .receive_depth = std::min(wanted.max_recv_wr, granted.max_recv_wr),
      .max_elements = max_elements,
      .max_read_elements = std::min(max_elements, device.max_read_elements),
      .max_inline_bytes = std::min(wanted.max_inline_data, granted.max_inline_data),
      .max_message_bytes = device.max_message_bytes};
}

void native_queue_pair::destroy(const send_queue& sends) noexcept {
  const ibv_qp* const handle = std::exchange(handle_, nullptr);
  if (shared_receives_ && handle != nullptr) {
    shared_receive_state& shared = **shared_receives_;
    leaving_ = {.native_number = handle->qp_num};
    if (shared.wants_buffers_back()) leaving_->patience = endpoint_->give_back_receives();
    if (leaving_->patience > duration::zero() && await_halt(sends)) return;
    leaving_->patience = duration::zero();
    shared.drain();
  }
  endpoint_.reset();
}

/// A failed queue pair may stay only if the caller can have its own buffers back now. With requests
/// in flight, the first flush CQE proves that. It comes within microseconds, or else destroying the
/// queue pair must do it, even at the price of a shared buffer.
bool native_queue_pair::await_halt(const send_queue& sends) const noexcept {
  constexpr std::chrono::microseconds pause{50};
  constexpr int most_pauses = 40;
  drain();
  for (int pauses = 0; sends.is_busy() && pauses < most_pauses; ++pauses) {
    note_rare_state("paused for a flush");
    std::this_thread::sleep_for(pause);
    drain();
  }
  return !sends.is_busy();
}

void native_queue_pair::detach() noexcept {
  if (leaving_) {
    shared_queue_members& members = (*shared_receives_)->members();
    members.retire(leaving_->native_number, std::move(endpoint_), std::move(attachment_),
                   leaving_->patience);
  }
  attachment_.reset();
  shared_receives_.reset();
}

}  // namespace adverb::detail
