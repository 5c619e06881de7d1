#include <adverb/runtime/internal/fork.hpp>
#include <adverb/runtime/internal/out_of_memory.hpp>
#include <adverb/verbs/internal/domain_use.hpp>

#include <fmt/format.h>

#include "memory/domain_state.hpp"
#include "shared_receive_state.hpp"

namespace adverb {

result<shared_receive_queue> shared_receive_queue::create(
    const protection_domain& domain, const device& on, shared_receive_queue_options options) try {
  const auto with_context = [&on](const error& failure) {
    return failure.with_operation("create a shared receive queue on")
        .with_peer(std::string{on.name()});
  };
  const device_capabilities& can = on.capabilities();
  const std::uint32_t deepest = std::min(can.max_shared_receives, can.max_completion_queue_depth);
  if (deepest == 0) return with_context(errc::unsupported);
  if (const result<void> used = detail::start_using(domain, on); !used) return used.error();
  if (domain.native_handle(on) == nullptr) {
    return with_context(
        error{errc::no_device}.with_cause("the protection domain does not span it"));
  }
  if (options.depth > deepest || options.buffer_size > can.max_message_bytes) {
    return with_context(error{errc::too_large}.with_cause(
        "it allows a depth of {}, and buffers of {} bytes", deepest, can.max_message_bytes));
  }
  result<buffer_pool> buffers = buffer_pool::create(domain, {.buffer_size = options.buffer_size,
                                                             .capacity = options.depth,
                                                             .allowed = access::relaxed_ordering});
  if (!buffers) return with_context(buffers.error());

  auto state = detail::make_counted<detail::shared_receive_state>(domain, on, std::move(*buffers));
  if (const result<void> opened = state->open(); !opened) return with_context(opened.error());
  return shared_receive_queue{std::move(state)};
} catch (const std::bad_alloc&) {
  return detail::out_of_memory("create a shared receive queue");
}

shared_receive_queue::recv_operation shared_receive_queue::recv() noexcept {
  return recv_operation{state_.share()};
}

ibv_srq* shared_receive_queue::native_handle() const noexcept { return state_->native().get(); }

bool shared_receive_queue::recv_operation::start() noexcept { return queue_->start(*this); }

result<shared_receive> shared_receive_queue::recv_operation::await_resume() noexcept {
  if (!taken_ && queue_->is_inherited()) return detail::inherited_error(name);
  if (!taken_) return simple_wait::await_resume().error();
  return *std::exchange(taken_, std::nullopt);
}

namespace detail {

shared_receive_state::shared_receive_state(protection_domain domain, device on, buffer_pool buffers)
    : domain_(std::move(domain)),
      device_(std::move(on)),
      buffers_(std::move(buffers)),
      slots_(buffers_.available()) {
  for (slot& each : slots_) empty_.push_back(each);
}

result<void> shared_receive_state::open() {
  const auto depth = static_cast<std::uint32_t>(slots_.size());
  auto attached = completion_engine::attach(
      device_, depth, {callback<const error&>::to<&shared_receive_state::on_failure>(this)});
  if (!attached) return attached.error();
  completions_ = std::move(*attached);
  route_.emplace(completions_->queue(), static_cast<completion_sink&>(*this));

  const domain_state& members = domain_state::of(domain_);
  auto native = driver::of(device_).create_shared_receive_queue(
      members.natives[*members.index_of(device_)], depth, completions_->identity());
  if (!native) return native.error();
  native_ = std::move(*native);

  buffers_.call_on_return(callback<>::to<&shared_receive_state::on_buffer_returned>(this));
  on_shutdown_.enable();
  refill();
  if (failure_) return *failure_;
  return {};
}

result<void> shared_receive_state::check_member(const protection_domain& domain,
                                                const device& on) const {
  if (!native_) return error{errc::closed}.with_cause("the shared receive queue is gone");
  if (domain != domain_) {
    return error{errc::invalid_argument}.with_cause(
        "the shared receive queue is of another protection domain");
  }
  if (on == device_) return {};
  return error{errc::no_device}.with_cause(
      "the shared receive queue is on {}, and the connection on {}", device_.name(), on.name());
}

void shared_receive_state::refill() noexcept {
  const std::size_t device_index = *domain_state::of(domain_).index_of(device_);
  ibv_recv_wr* first = nullptr;
  while (std::optional<pooled_buffer> buffer = buffers_.try_acquire()) {
    slot& next = empty_.pop_front();
    const registered_slice memory = *buffer;
    next.buffer = std::move(buffer);
    next.element = {memory.address(), static_cast<std::uint32_t>(memory.size()),
                    origin_of(memory).region->by_device[device_index].local};
    const auto index = static_cast<std::uint64_t>(&next - slots_.data());
    next.native = {(index * id_step) + route_->tag(), first, &next.element, 1};
    first = &next.native;
  }
  ibv_recv_wr* refused = nullptr;
  if (first != nullptr &&
      (ibv_post_srq_recv(native_.get(), first, &refused) != 0 || refused != nullptr)) {
    on_failure(error{errc::device_failure}.with_cause("the device refused a shared receive"));
  }
}

std::size_t shared_receive_state::on_completions(std::span<const ibv_wc> cqes) noexcept {
  on_completion(cqes.front());
  return cqes.size() - 1;
}

void shared_receive_state::on_completion(const ibv_wc& completion) noexcept {
  slot& full = slots_[completion.wr_id / id_step];
  const shared_queue_members::member* const owner = members_.find(completion.qp_num);
  if (completion.status != IBV_WC_SUCCESS) [[unlikely]] {
    if (owner != nullptr && owner->status != nullptr) {
      owner->status->fail_by_cqe(static_cast<completion_status>(completion.status), opcode::recv);
    }
    static_cast<void>(take(full));
    return;
  }
  full.received.copy_from(completion);
  // A queue pair that the program attached through the native handle is no member.
  if (owner != nullptr) full.received.queue_pair_number = owner->number;
  full.queue_pair_id = owner != nullptr ? owner->id : 0;
  completions_->counters().total.bytes_received += completion.byte_len;
  if (waiters_.empty()) return filled_.push_back(full);
  waiters_.front().taken_ = take(full);
  waiters_.pop_front().succeed();
}

bool shared_receive_state::start(shared_receive_queue::recv_operation& receive) noexcept {
  if (!filled_.empty()) {
    receive.taken_ = take(filled_.pop_front());
    return true;
  }
  if (!native_) return receive.refuse(failure_ ? errc::device_failure : errc::closed);
  waiters_.push_back(receive);
  return false;
}

shared_receive shared_receive_state::take(slot& full) noexcept {
  empty_.push_back(full);
  return {*std::exchange(full.buffer, std::nullopt), work_completion{0, full.received},
          full.queue_pair_id};
}

void shared_receive_state::on_failure(const error& reason) noexcept {
  if (!failure_) failure_ = reason;
  close_soon_.request();
}

void shared_receive_state::close() noexcept {
  closing_ = true;
  buffers_.call_on_return(std::nullopt);
  if (is_inherited()) {
    failure_ = inherited_error();
    // The messages that had arrived are the parent's.
    while (!filled_.empty()) static_cast<void>(take(filled_.pop_front()));
  }
  const error reason = failure_.value_or(error{errc::disconnected}.with_cause(
      "the connection was ended because its shared receive queue was destroyed"));
  members_.end_all(reason);
  native_.reset();
  route_.reset();
  completions_.reset();
  waiters_.fail_all(failure_ ? errc::device_failure : errc::closed);
  refill_.cancel();
  close_soon_.cancel();
  on_shutdown_.disable();
}

}  // namespace detail
}  // namespace adverb
