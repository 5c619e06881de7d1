#include "native_queue_pair.hpp"

#include <adverb/runtime/internal/rare_state.hpp>
#include <adverb/runtime/log.hpp>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <thread>
#include <utility>

#include "memory/domain_state.hpp"

namespace adverb::detail {

result<request_rules> native_queue_pair::create(const protection_domain& domain,
                                                queue_pair_options& options,
                                                const optional_shared_receives& receive_queue) {
  const result<std::uint32_t> entries = plan(domain, options, receive_queue);
  if (!entries) return with_context(entries.error());
  auto attached =
      completion_engine::attach(status_.info().local_device, *entries, event_handlers());
  if (!attached) return attached.error();
  attachment_ = std::move(*attached);
  const result<queue_pair_parents> parents = find_parents(domain, receive_queue);
  if (!parents) return with_context(parents.error());
  return adopt(create_handle(*parents, options), domain, receive_queue);
}

task<result<request_rules>> native_queue_pair::create_off_reactor(
    const protection_domain& domain, queue_pair_options& options,
    const optional_shared_receives& receive_queue) {
  const result<std::uint32_t> entries = plan(domain, options, receive_queue);
  if (!entries) co_return with_context(entries.error());
  auto attaching = completion_engine::attach_off_reactor(status_.info().local_device, *entries,
                                                         event_handlers());
  auto attached = co_await attaching;
  if (!attached) co_return attached.error();
  attachment_ = std::move(*attached);
  const result<queue_pair_parents> parents = find_parents(domain, receive_queue);
  if (!parents) co_return with_context(parents.error());
  const auto create = [&] { return create_handle(*parents, options); };
  const result<created> made = co_await off_reactor(create);
  co_return adopt(made, domain, receive_queue);
}

result<std::uint32_t> native_queue_pair::plan(const protection_domain& domain,
                                              queue_pair_options& options,
                                              const optional_shared_receives& receive_queue) const {
  const device& on = status_.info().local_device;
  const device_capabilities& can = on.capabilities();
  const domain_state& members = domain_state::of(domain);
  if (!members.index_of(on)) {
    if (members.process.is_inherited()) return inherited_error();
    return error{errc::no_device}.with_cause("the protection domain does not span {}", on.name());
  }
  if (receive_queue) options.receive_depth = 0;
  const std::uint64_t slots = std::uint64_t{options.send_depth} + options.receive_depth;
  if (std::max(options.send_depth, options.receive_depth) > can.max_queue_depth ||
      slots > can.max_completion_queue_depth) {
    return error{errc::too_large}.with_cause(
        "{} allows a depth of {} for each queue, and of {} for both", on.name(),
        can.max_queue_depth, can.max_completion_queue_depth);
  }
  options.outgoing_reads = std::min(options.outgoing_reads, can.max_outgoing_reads);
  options.incoming_reads = std::min(options.incoming_reads, can.max_incoming_reads);
  if (!can.receiver_not_ready_retry) options.rnr_retry = 0;
  // bnxt_re adds an entry of its own when a queue pair fails.
  return std::min(static_cast<std::uint32_t>(slots) + 1, can.max_completion_queue_depth);
}

completion_engine::event_handlers native_queue_pair::event_handlers() noexcept {
  return {callback<const error&>::to<&connection_status::fail>(&status_),
          callback<>::to<&native_queue_pair::on_first_message>(this)};
}

result<queue_pair_parents> native_queue_pair::find_parents(
    const protection_domain& domain, const optional_shared_receives& receive_queue) const {
  const device& on = status_.info().local_device;
  const domain_state& members = domain_state::of(domain);
  queue_pair_parents parents{members.natives[*members.index_of(on)], completions().native(),
                             completions().native()};
  if (!receive_queue) return parents;
  if (const result<void> fits = (*receive_queue)->check_member(domain, on); !fits)
    return fits.error();
  parents.receive_completions = (*receive_queue)->queue();
  parents.shared_receives = (*receive_queue)->native();
  return parents;
}

result<native_queue_pair::created> native_queue_pair::create_handle(
    queue_pair_parents parents, const queue_pair_options& options) {
  constexpr std::uint32_t most_inline_bytes = 1024;
  constexpr std::uint32_t inline_step = 16;
  const device& on = status_.info().local_device;
  const device_capabilities& device = on.capabilities();
  parents.domain = driver::of(on).join(parents.domain, attachment_->thread_domain());
  const std::uint32_t elements = std::min(options.max_elements, device.max_elements);
  ibv_qp_cap wanted{options.send_depth, options.receive_depth, elements, elements,
                    std::min(options.max_inline_bytes, most_inline_bytes)};
  ibv_qp_init_attr attributes{};
  ibv_qp* handle = nullptr;
  bool lacked_room = false;
  // No device states how much goes inline. It refuses more with EINVAL, and with ENOMEM if the
  // entries of a deep send queue would be too large together.
  for (;; wanted.max_inline_data = (wanted.max_inline_data - 1) / inline_step * inline_step) {
    attributes = {.qp_context = attachment_->identity(),
                  .send_cq = parents.send_completions.get(),
                  .recv_cq = parents.receive_completions.get(),
                  .srq = parents.shared_receives.get(),
                  .cap = wanted,
                  .qp_type = IBV_QPT_RC};
    const result<ibv_qp*> made = endpoint_->create_queue_pair(parents, attributes, *this);
    handle = made.value_or(nullptr);
    if (made) break;
    lacked_room = made.error().system_code() == ENOMEM;
    if (wanted.max_inline_data == 0 || (!lacked_room && made.error().system_code() != EINVAL))
      return made.error();
  }
  if (lacked_room) {
    log(error{errc::too_large, "create a queue pair on"}
            .with_peer(on.name())
            .with_cause("a send queue of depth {} has room for only {} inline bytes",
                        options.send_depth, wanted.max_inline_data)
            .with_remedy("lower send_depth or max_inline_bytes"));
  }
  // Some devices grant less than they were asked for. More than that has no room reserved.
  const ibv_qp_cap& granted = attributes.cap;
  const std::uint32_t max_elements = std::min(
      {elements, granted.max_send_sge, parents.shared_receives ? elements : granted.max_recv_sge});
  return created{handle,
                 {.send_depth = std::min(wanted.max_send_wr, granted.max_send_wr),
                  .receive_depth = std::min(wanted.max_recv_wr, granted.max_recv_wr),
                  .max_elements = max_elements,
                  .max_read_elements = std::min(max_elements, device.max_read_elements),
                  .max_inline_bytes = std::min(wanted.max_inline_data, granted.max_inline_data),
                  .max_message_bytes = device.max_message_bytes}};
}

result<request_rules> native_queue_pair::adopt(const result<created>& made,
                                               const protection_domain& domain,
                                               const optional_shared_receives& receive_queue) {
  if (!made) return with_context(made.error());
  const device& on = status_.info().local_device;
  handle_ = made->handle;
  number_ = handle_->qp_num;
  if (receive_queue) {
    // It may have been destroyed while the queue pair was being made.
    const result<void> fits = (*receive_queue)->check_member(domain, on);
    if (!fits) return with_context(fits.error());
    shared_receives_ = receive_queue;
    number_ = (*receive_queue)->members().add(number_, status_);
  }
  const domain_state& members = domain_state::of(domain);
  return request_rules{&members, *members.index_of(on), made->limits, on.capabilities()};
}

error native_queue_pair::with_context(const error& failure) const {
  return status_.with_context(failure, set_up_operation(status_.info().side));
}

/// One that shares receives must stay until it has given them back.
bool native_queue_pair::leave_reactor() noexcept {
  if (!endpoint_ || shared_receives_ || !endpoint_->leave_reactor()) return false;
  handle_ = nullptr;
  return true;
}

bool native_queue_pair::begin_destroying() noexcept {
  if (!leave_reactor()) return destroying_.running();
  dying_ = std::move(endpoint_);
  destroying_.start([this] {
    dependents_.reset();
    dying_.reset();
  });
  return true;
}

void native_queue_pair::dispose() noexcept try {
  if (leave_reactor()) detail::dispose(std::move(endpoint_));
} catch (const std::bad_alloc&) {
  // `destroy` does it instead.
  return;
}

void native_queue_pair::destroy(const send_queue& sends) noexcept {
  destroying_.finish();
  dependents_.reset();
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
