#include "completion_engine.hpp"

#include <adverb/runtime/detail/timer.hpp>
#include <adverb/runtime/internal/descriptors.hpp>
#include <adverb/runtime/reactor.hpp>

#include <poll.h>

#include <algorithm>
#include <mutex>

namespace adverb::detail {
namespace {

/// Every engine of the process. All reactors share a device's one descriptor for asynchronous
/// events, so whichever reads an event has to tell the others.
struct engine_directory {
  struct entry {
    const completion_engine* identity;
    const driver* device;
    const reactor* home;
    std::weak_ptr<completion_engine> engine;
  };

  /// Never destroyed, since a reactor in static storage may go after it.
  static engine_directory& instance() {
    static auto* const directory = new engine_directory;
    return *directory;
  }

  std::mutex mutex;
  std::vector<entry> entries;
};

}  // namespace

result<std::shared_ptr<completion_engine>> completion_engine::for_this_reactor(const device& on) {
  reactor& here = reactor::current();
  engine_directory& directory = engine_directory::instance();
  const std::scoped_lock lock{directory.mutex};
  for (const engine_directory::entry& known : directory.entries) {
    if (known.device == &driver::of(on) && known.home == &here) return known.engine.lock();
  }
  auto channel = driver::of(on).create_channel();
  if (!channel) return channel.error();
  auto engine = std::make_shared<completion_engine>(on, std::move(*channel));
  directory.entries.push_back({engine.get(), &driver::of(on), &here, engine});
  return engine;
}

completion_engine::completion_engine(device on, driver::owned<ibv_comp_channel> channel)
    : device_(std::move(on)), channel_(std::move(channel)) {
  channel_watch_.start(channel_->fd, POLLIN);
  const int events = driver::of(device_).context->async_fd;
  if (events >= 0 && !driver::of(device_).host_reads_events) {
    set_nonblocking(events);
    event_watch_.start(events, POLLIN);
  }
  reactor::current().add_poller(*this);
}

completion_engine::~completion_engine() {
  engine_directory& directory = engine_directory::instance();
  const std::scoped_lock lock{directory.mutex};
  std::erase_if(directory.entries, [this](const auto& known) { return known.identity == this; });
}

result<std::unique_ptr<completion_engine::attachment>> completion_engine::attach(
    const device& on, completion_sink& sink, std::uint32_t room) {
  auto found = for_this_reactor(on);
  if (!found) return found.error();
  completion_engine& engine = **found;
  if (engine.free_routes_.empty()) {
    const auto index = static_cast<std::uint32_t>(engine.routes_.size());
    if (index == index_limit) {
      return error{errc::out_of_resources}.with_cause(
          fmt::format("a reactor has at most {} connections on a device", index_limit));
    }
    engine.routes_.push_back({.tag = index});
    engine.free_routes_.push_back(index);
  }
  const result<shared_queue*> queue = engine.queue_with_room(room);
  if (!queue) return queue.error();

  const std::uint32_t index = engine.free_routes_.back();
  engine.free_routes_.pop_back();
  engine.routes_[index] = {&sink, engine.routes_[index].tag, room, *queue, new_identity()};
  (*queue)->reserved += room;
  return std::make_unique<attachment>(std::move(*found), index);
}

result<completion_engine::shared_queue*> completion_engine::queue_with_room(std::uint32_t room) {
  // Not every device can resize a queue, and each queue costs a poll in every turn. So each new
  // one is several times the size of all before it.
  std::uint64_t capacity = 4096;
  for (const auto& queue : queues_) {
    if (!queue->broken && queue->capacity - queue->reserved >= room) return queue.get();
    capacity += std::uint64_t{3} * queue->capacity;
  }
  const std::uint32_t limit = device_.capabilities().max_completion_queue_depth;
  const auto depth = static_cast<std::uint32_t>(std::clamp<std::uint64_t>(capacity, room, limit));
  auto native = driver::of(device_).create_completion_queue(channel_, depth, new_identity());
  if (!native) return native.error();
  queues_.push_back(std::make_unique<shared_queue>(shared_queue{std::move(*native), depth}));
  // A host's loop may be asleep, and the new queue is not armed.
  scheduler::current().notify_host();
  return queues_.back().get();
}

void completion_engine::detach(std::uint32_t index) noexcept {
  route& leaving = routes_[index];
  leaving.queue->reserved -= leaving.room;
  std::erase_if(queues_, [](const auto& queue) { return queue->reserved == 0; });
  leaving = {.tag = leaving.tag + index_limit};
  free_routes_.push_back(index);
}

const driver::owned<ibv_cq>& completion_engine::attachment::queue() const noexcept {
  return engine_->routes_[index_].queue->native;
}

std::uint64_t completion_engine::attachment::id_base() const noexcept {
  return std::uint64_t{engine_->routes_[index_].tag} << 32U;
}

void* completion_engine::attachment::identity() const noexcept {
  return engine_->routes_[index_].identity;
}

void completion_engine::attachment::drain() const noexcept {
  // This ends: nothing is posted meanwhile, so only so many completions can come.
  while (engine_->poll_batch(*engine_->routes_[index_].queue) == batch_size) {
  }
}

void completion_engine::attachment::await_last_receive(duration limit) const noexcept {
  for (const time_point deadline = deadline_after(limit); now() < deadline;) {
    const std::optional<device_event> event = engine_->forward_event();
    if (event && event->type == IBV_EVENT_QP_LAST_WQE_REACHED && event->subject == identity())
      return;
  }
}

bool completion_engine::poll() noexcept {
  int found = 0;
  for (const auto& queue : queues_) found += poll_batch(*queue);
  return found > 0;
}

int completion_engine::poll_batch(shared_queue& queue) noexcept {
  if (queue.broken) return 0;
  const int count = ibv_poll_cq(queue.native.get(), batch_size, batch_.data());
  if (count == 0) return 0;
  if (count < 0) [[unlikely]] {
    fail(queue, "the completion queue can't be polled");
    return 1;
  }
  ++tally_.polls;
  tally_.completions += static_cast<std::uint64_t>(count);
  for (const ibv_wc& completion : std::span{batch_}.first(static_cast<std::size_t>(count))) {
    const auto tag = static_cast<std::uint32_t>(completion.wr_id >> 32U);
    const std::uint32_t index = tag % index_limit;
    if (index < routes_.size() && routes_[index].tag == tag && routes_[index].sink != nullptr) {
      routes_[index].sink->on_completion(completion);
    }
  }
  return count;
}

void completion_engine::arm() noexcept {
  for (const auto& queue : queues_) {
    if (queue->broken || std::exchange(queue->armed, true)) continue;
    // Not only for solicited completions: the software devices would sleep through errors.
    if (ibv_req_notify_cq(queue->native.get(), 0) != 0) {
      fail(*queue, "the completion queue can't be armed");
    }
  }
}

void completion_engine::on_channel_ready(poll_events events) noexcept {
  while (const ibv_cq* fired = driver::of(device_).take_completion_event(*channel_)) {
    for (const auto& queue : queues_) {
      if (queue->native.get() == fired) queue->armed = false;
    }
  }
  if ((events & (POLLERR | POLLHUP)) != 0) handle({IBV_EVENT_DEVICE_FATAL, nullptr});
}

void completion_engine::on_device_events(poll_events /*events*/) noexcept {
  while (forward_event()) {
  }
}

std::optional<device_event> completion_engine::forward_event() noexcept {
  if (driver::of(device_).host_reads_events) return std::nullopt;
  const std::optional<device_event> event = driver::of(device_).take_device_event();
  if (event) driver::of(device_).events.publish(*event);
  return event;
}

void completion_engine::handle(const device_event& event) noexcept {
  const char* const what = ibv_event_type_str(event.type);
  for (const auto& queue : queues_) {
    if (event.type == IBV_EVENT_DEVICE_FATAL || event.subject == queue->native->cq_context) {
      fail(*queue, what);
    }
  }
  // Port and address changes have no subject. The transport's retries ride out a short outage.
  const auto concerned = std::ranges::find(routes_, event.subject, &route::identity);
  if (event.subject == nullptr || concerned == routes_.end()) return;
  if (event.type == IBV_EVENT_COMM_EST) return concerned->sink->on_first_message();
  concerned->sink->on_failure(
      error{errc::disconnected}.with_cause(fmt::format("the device reported: {}", what)));
}

void completion_engine::fail(shared_queue& queue, const char* cause) noexcept {
  queue.broken = true;
  for (const route& user : routes_) {
    if (user.queue == &queue) user.sink->on_failure(error{errc::device_failure}.with_cause(cause));
  }
}

}  // namespace adverb::detail
