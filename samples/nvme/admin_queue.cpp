#include "nvme/admin_queue.hpp"

#include <algorithm>

#include "common/output.hpp"

namespace nvme {
namespace {

using adverb::result;
using adverb::task;

/// The address that the host connected to. A wildcard listener has several addresses.
adverb::socket_address port_of(const adverb::queue_pair& connection) {
  const result<adverb::address> local = adverb::address::parse(connection.local_address());
  if (!local) return {};
  return adverb::socket_address::parse(local->host(), local->port()).value_or({});
}

task<answered> answer_with_data(slot& place, std::span<const std::byte> data,
                                adverb::remote_slice target) {
  for (;;) {
    const adverb::registered_slice piece =
        place.buffer().slice(0, std::min<std::uint64_t>(target.size(), slot::buffer_bytes));
    const std::size_t count = std::min<std::size_t>(data.size(), piece.size());
    std::ranges::fill(piece.bytes(), std::byte{});
    std::ranges::copy(data.first(count), piece.bytes().begin());
    if (piece.size() == target.size()) co_return co_await place.push_and_answer(piece, target);
    ADVERB_CO_TRY(co_await place.push(piece, target));
    data = data.subspan(count);
    target = target.slice(piece.size(), target.size() - piece.size());
  }
}

}  // namespace

admin_queue::~admin_queue() {
  if (controller_ != nullptr) subsystem_.remove_controller(controller_->id());
}

task<result<completion>> admin_queue::connect(const connect_request& request,
                                              adverb::queue_pair& connection) {
  task<result<completion>> adding = subsystem_.add_controller(request, port_of(connection));
  const result<completion> done = co_await adding;
  if (done && done->outcome == status::success) {
    controller_ = &subsystem_.controller_with(static_cast<std::uint16_t>(done->value));
    place_.serves_the_disk = !controller_->is_discovery();
    restart_keep_alive_timer();
  }
  co_return done;
}

task<answered> admin_queue::execute(slot& place, command given) {
  const admin_reply reply = controller_->execute(given);
  // Every command restarts the timer, because some hosts send no Keep Alive until setup is done.
  restart_keep_alive_timer();
  if (reply.first == admin_reply::step::hold) {
    place.hold();
    co_return adverb::work_completion{};
  }
  if (reply.first == admin_reply::step::end_io_queues) {
    subsystem_.dismiss_io_queues(controller_->id());
    ADVERB_CO_TRY(co_await subsystem_.drain_dismissed_queues(controller_->host()));
  } else if (reply.first == admin_reply::step::sync) {
    const result<void> synced = co_await disk_.sync();
    if (synced == adverb::errc::cancelled) co_return synced.error();
    if (!synced) {
      static sample::log_once log_failure;
      log_failure("a shutdown fails: {}", synced.error());
      controller_->fail();
    }
  }
  if (reply.target.size() == 0) co_return co_await place.answer(reply.done);
  co_return co_await answer_with_data(place, reply.data, reply.target);
}

void admin_queue::on_ending() noexcept {
  if (controller_ != nullptr) subsystem_.dismiss_io_queues(controller_->id());
}

void admin_queue::restart_keep_alive_timer() noexcept {
  const adverb::duration timeout = controller_->keep_alive_timeout();
  restart_timer(timeout == adverb::duration::zero() ? adverb::duration::max() : timeout);
}

}  // namespace nvme
