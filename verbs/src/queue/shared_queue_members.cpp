#include "shared_queue_members.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

namespace adverb::detail {

std::uint32_t shared_queue_members::add(std::uint32_t native_number,
                                        connection_status& connection) {
  const std::uint32_t number = unused_number();
  members_.try_emplace(native_number, *this, native_number, number, connection);
  return number;
}

std::uint32_t shared_queue_members::unused_number() const noexcept {
  // Above the numbers of devices, which have 24 bits.
  constexpr std::uint32_t first = 1U << 31U;
  static constinit std::atomic<std::uint64_t> given = 0;
  for (;;) {
    const std::uint64_t serial = given++;
    const std::uint32_t number = first | static_cast<std::uint32_t>(serial);
    const auto has_it = [number](const auto& each) { return each.second.number == number; };
    if (serial < first || std::ranges::none_of(members_, has_it)) return number;
  }
}

void shared_queue_members::retire(std::uint32_t native_number, std::unique_ptr<endpoint> connection,
                                  std::unique_ptr<completion_engine::attachment> attachment,
                                  duration patience) noexcept {
  const auto found = members_.find(native_number);
  // One that could not be added was never connected, and has taken no receive.
  if (found == members_.end()) return connection.reset();
  member& leaving = found->second;
  leaving.status = nullptr;
  leaving.endpoint_ = std::move(connection);
  leaving.attachment_ = std::move(attachment);
  if (patience == duration::zero() || leaving.attachment_->took_last_receive()) {
    return leaving.finish_leaving();
  }
  leaving.attachment_->redirect({callback<const error&>::to<&member::on_event>(&leaving)});
  leaving.patience_.start(deadline_after(patience));
}

void shared_queue_members::end_all(const error& reason) noexcept {
  while (!members_.empty()) {
    member& next = members_.begin()->second;
    if (next.status != nullptr) {
      next.status->abort(reason);
    } else {
      next.finish_leaving();
    }
  }
}

void shared_queue_members::member::on_event(const error& /*reported*/) noexcept {
  // Not at once, since a handler must not detach.
  if (attachment_->took_last_receive()) patience_.start(now());
}

void shared_queue_members::member::finish_leaving() noexcept {
  owner_.drain_();
  endpoint_.reset();
  // Some devices add CQEs as they destroy. Those must be read before the number has a new owner.
  owner_.drain_();
  attachment_->queue().drain();
  owner_.members_.erase(owner_.members_.find(native_number_));
}

}  // namespace adverb::detail
