#include "completion_engine.hpp"

#include <adverb/runtime/internal/descriptors.hpp>
#include <adverb/runtime/internal/shortage.hpp>
#include <adverb/runtime/internal/slow_call.hpp>

#include <poll.h>

#include <algorithm>
#include <bit>
#include <utility>

namespace adverb::detail {

completion_engine::attachment::attachment(counted_ptr<completion_engine> engine,
                                          completion_queue& queue, std::uint32_t entries,
                                          event_handlers handlers)
    : engine_(std::move(engine)), queue_(queue), entries_(entries), handlers_(handlers) {
  engine_->attached_.emplace(identity_, this);
  queue_.reserve(entries_);
}

completion_engine::attachment::~attachment() {
  engine_->attached_.erase(identity_);
  queue_.unreserve(entries_);
  std::erase_if(engine_->queues_, [](const auto& queue) { return queue->unused(); });
}

result<std::unique_ptr<completion_engine::attachment>> completion_engine::attach(
    const device& on, std::uint32_t entries, event_handlers handlers) {
  result<counted_ptr<completion_engine>> engine = for_this_reactor(on);
  if (!engine) return engine.error();
  completion_engine& self = **engine;
  completion_queue* queue = self.queue_with_room(entries);
  if (queue == nullptr) {
    auto made = self.create_queue(self.next_depth(entries), entries, self.queues_.empty());
    if (!made) return made.error();
    queue = &self.add(std::move(*made));
  }
  return std::make_unique<attachment>(std::move(*engine), *queue, entries, handlers);
}

task<result<std::unique_ptr<completion_engine::attachment>>> completion_engine::attach_off_reactor(
    device on, std::uint32_t entries, event_handlers handlers) {
  const result<counted_ptr<completion_engine>> engine = for_this_reactor(on);
  if (!engine) co_return engine.error();
  completion_engine& self = **engine;
  const result<mutex::guard> turn = co_await self.growing_.lock();
  if (!turn) co_return turn.error();
  completion_queue* queue = self.queue_with_room(entries);
  if (queue == nullptr) {
    const auto create = [&self, entries, depth = self.next_depth(entries),
                         is_first = self.queues_.empty()] {
      return self.create_queue(depth, entries, is_first);
    };
    result<new_queue> made = co_await off_reactor(create);
    if (!made) co_return made.error();
    queue = &self.add(std::move(*made));
  }
  co_return std::make_unique<attachment>(*engine, *queue, entries, handlers);
}

result<counted_ptr<completion_engine>> completion_engine::for_this_reactor(const device& on) {
  for (completion_engine& known : reactor_context::current().engines) {
    if (known.device_ == on) return counted_ptr{&known};
  }
  auto channel = driver::of(on).create_channel();
  if (!channel) return channel.error();
  return make_counted<completion_engine>(on, std::move(*channel));
}

completion_engine::completion_engine(device on, driver::owned<ibv_comp_channel> channel)
    : device_(std::move(on)), channel_(std::move(channel)) {
  context_.engines.push_back(*this);
  channel_watch_.start(channel_->fd, POLLIN);
  const int events = driver::of(device_).context->async_fd;
  if (events >= 0 && !driver::of(device_).host_reads_events) {
    set_nonblocking(events);
    event_watch_.start(events, POLLIN);
  }
}

completion_queue* completion_engine::queue_with_room(std::uint32_t entries) const noexcept {
  for (const auto& queue : queues_) {
    if (queue->has_room(entries)) return queue.get();
  }
  return nullptr;
}

std::uint32_t completion_engine::next_depth(std::uint32_t entries) const noexcept {
  // Not every device can resize a queue, and each queue costs a poll in every turn. So each new
  // one is several times the size of all before it.
  std::uint64_t slots = 4096;
  for (const auto& queue : queues_) slots += std::uint64_t{3} * (queue->capacity() + 1);
  // A NIC pins the whole ring, and bnxt_re scans it whenever a queue pair is destroyed.
  if (driver::of(device_).is_slow) slots = std::min<std::uint64_t>(slots, 1U << 16U);
  // NICs add one entry, and then round up to a power of two.
  const std::uint64_t depth =
      std::max(std::bit_floor(slots), std::bit_ceil(std::uint64_t{entries} + 1)) - 1;
  return static_cast<std::uint32_t>(
      std::min<std::uint64_t>(depth, device_.capabilities().max_completion_queue_depth));
}

result<completion_engine::new_queue> completion_engine::create_queue(std::uint32_t depth,
                                                                     std::uint32_t least_depth,
                                                                     bool is_first) const {
  driver& device = driver::of(device_);
  // A smaller one may fit in the memory that can still be locked.
  for (;; depth /= 2) {
    auto native = device.create_completion_queue(channel_, depth, new_identity());
    if (native)
      return new_queue{*native, depth, is_first ? device.create_thread_domain() : nullptr};
    if (depth / 2 < least_depth) return native.error();
  }
}

completion_queue& completion_engine::add(new_queue made) {
  if (!thread_domain_) thread_domain_ = std::move(made.thread_domain);
  queues_.push_back(
      std::make_unique<completion_queue>(std::move(made.native), made.depth, context_.counters,
                                         static_cast<completion_queue::owner&>(*this)));
  return *queues_.back();
}

// The event is read only before the next arming, so that the reply to a message need not wait for
// it.
void completion_engine::on_channel_ready(poll_events events) noexcept {
  has_unread_events_ = true;
  if ((events & poll_refused) != 0) {
    for (const auto& [identity, user] : attached_)
      user->handlers_.on_failure(shortage::of(resource::epoll_watches));
  }
  if ((events & (POLLERR | POLLHUP)) != 0) handle({IBV_EVENT_DEVICE_FATAL, nullptr});
}

void completion_engine::read_events() noexcept {
  if (!std::exchange(has_unread_events_, false)) return;
  // Arming yields one event. So once no queue is armed, another read would only say EAGAIN.
  while (std::ranges::any_of(queues_, &completion_queue::armed)) {
    const ibv_cq* const fired = driver::of(device_).take_completion_event(*channel_);
    if (fired == nullptr) break;
    for (const auto& queue : queues_) {
      if (queue->native().get() == fired) queue->on_event_read();
    }
  }
}

void completion_engine::on_device_events(poll_events /*events*/) noexcept {
  driver& source = driver::of(device_);
  while (!source.host_reads_events) {
    const std::optional<device_event> event = source.take_device_event();
    if (!event) break;
    log_port_event(source.name, *event);
    source.events.publish(*event);
  }
}

void completion_engine::handle(const device_event& event) noexcept {
  const char* const what = ibv_event_type_str(event.type);
  for (const auto& queue : queues_) {
    if (event.type == IBV_EVENT_DEVICE_FATAL || event.subject == queue->native()->cq_context) {
      queue->fail(what);
    }
  }
  // Port and address changes have no subject. The transport's retries ride out a short outage.
  const auto concerned = attached_.find(event.subject);
  if (concerned == attached_.end()) return;
  if (event.type == IBV_EVENT_QP_LAST_WQE_REACHED) concerned->second->took_last_receive_ = true;
  const event_handlers handlers = concerned->second->handlers_;
  if (event.type != IBV_EVENT_COMM_EST) {
    handlers.on_failure(error{errc::disconnected}.with_cause("the device reported: {}", what));
  } else if (handlers.on_first_message) {
    (*handlers.on_first_message)();
  }
}

void completion_engine::on_queue_failure(const completion_queue& queue,
                                         const char* cause) noexcept {
  const error failure = error{errc::device_failure}.with_cause(cause);
  for (const auto& [identity, user] : attached_) {
    if (&user->queue_ == &queue) user->handlers_.on_failure(failure);
  }
}

}  // namespace adverb::detail
