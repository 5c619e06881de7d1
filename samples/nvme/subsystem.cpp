#include "nvme/subsystem.hpp"

#include <algorithm>

namespace nvme {

using adverb::result;

subsystem::io_queue_entry::io_queue_entry(subsystem& owner, queue_place& place)
    : owner_(owner),
      place_(place),
      in_list_(owner.io_queues_.insert(owner.io_queues_.end(), this)) {}

subsystem::io_queue_entry::~io_queue_entry() {
  owner_.io_queues_.erase(in_list_);
  owner_.io_queue_left_.set();
}

completion subsystem::io_queue_entry::connect(const connect_request& request) {
  const auto found = owner_.controllers_.find(request.controller_id);
  if (found == owner_.controllers_.end()) return invalid(connect_parameter::controller_id);
  const completion checked = found->second.check_io_queue(request);
  if (checked.outcome != status::success) return checked;
  for (const io_queue_entry* other : owner_.io_queues_) {
    if (other->connected_as_.controller_id == request.controller_id &&
        other->connected_as_.queue_id == request.queue_id) {
      return {status::command_sequence_error};
    }
  }
  connected_as_ = request;
  place_.serves_the_disk = true;
  return checked;
}

adverb::task<result<completion>> subsystem::add_controller(connect_request request,
                                                           adverb::socket_address port) {
  constexpr std::uint16_t any_controller = 0xffff;
  if (request.controller_id != any_controller) co_return invalid(connect_parameter::controller_id);
  if (request.subsystem_nqn != discovery_nqn) {
    if (request.subsystem_nqn != description_.nqn) {
      log_wrong_subsystem_("host {:?} asks for {:?}, which is not served here", request.host.nqn,
                           request.subsystem_nqn);
      co_return invalid(connect_parameter::subsystem_nqn);
    }
    if (!description_.allows(request.host)) {
      log_wrong_host_("host {:?} is not allowed", request.host.nqn);
      co_return completion{status::connect_invalid_host};
    }
    ADVERB_CO_TRY(co_await drain_dismissed_queues(request.host));
  }
  const std::uint16_t id = next_free_id();
  controllers_.try_emplace(id, description_, id, std::move(request), port);
  co_return completion{.value = id};
}

void subsystem::dismiss_io_queues(std::uint16_t controller_id) noexcept {
  for (io_queue_entry* each : io_queues_) {
    if (each->connected_as_.controller_id == controller_id) each->dismissed_.set();
  }
}

void subsystem::remove_controller(std::uint16_t id) noexcept {
  dismiss_io_queues(id);
  controllers_.erase(id);
}

adverb::task<result<void>> subsystem::drain_dismissed_queues(const host_identity& host) {
  const auto is_draining = [&](const io_queue_entry* each) {
    return each->dismissed_.is_set() && each->connected_as_.host.nqn == host.nqn;
  };
  while (std::ranges::any_of(io_queues_, is_draining)) {
    io_queue_left_.reset();
    ADVERB_CO_TRY(co_await io_queue_left_.wait());
  }
  co_return {};
}

/// An ID is always free, because far fewer queues are allowed than there are IDs.
std::uint16_t subsystem::next_free_id() noexcept {
  constexpr std::uint16_t highest_id = 0xffef;
  do {
    last_id_ = static_cast<std::uint16_t>((last_id_ % highest_id) + 1);
  } while (controllers_.contains(last_id_));
  return last_id_;
}

}  // namespace nvme
