#pragma once

#include <adverb/adverb.hpp>

#include <cstdint>
#include <list>
#include <map>
#include <string>

#include "common/output.hpp"
#include "nvme/controller.hpp"

namespace nvme {

/// One of the target's limited number of places for queues.
struct queue_place {
  /// Until a host has connected to the disk through this queue, a new queue may evict it.
  bool serves_the_disk = false;
  adverb::event evicted;
};

/// The controllers of all hosts, and which I/O queues belong to each. Only the listener's reactor
/// touches it.
class subsystem {
 public:
  /// Represents an I/O queue for as long as a core may be running one of its commands.
  class io_queue_entry {
   public:
    io_queue_entry(subsystem& owner, queue_place& place);
    io_queue_entry(io_queue_entry&&) = delete;
    ~io_queue_entry();

    /// Answers the queue's Connect.
    completion connect(const connect_request& request);
    /// Waits until its controller is reset or has gone.
    [[nodiscard]] auto until_dismissed() noexcept { return dismissed_.wait(); }

   private:
    friend subsystem;

    subsystem& owner_;
    queue_place& place_;
    std::list<io_queue_entry*>::iterator in_list_;
    connect_request connected_as_;  ///< Has no controller ID until Connect succeeds.
    adverb::event dismissed_;
  };

  explicit subsystem(subsystem_description description) : description_(std::move(description)) {}

  /// Answers an admin queue's Connect. On success the completion's value is the ID of a new
  /// controller, which the caller must remove later.
  /// Errors: cancelled.
  adverb::task<adverb::result<completion>> add_controller(connect_request request,
                                                          adverb::socket_address port);
  [[nodiscard]] controller& controller_with(std::uint16_t id) { return controllers_.at(id); }
  void dismiss_io_queues(std::uint16_t controller_id) noexcept;
  /// Waits until no command of the host's dismissed queues is running. A host that reconnects
  /// repeats its unanswered writes and then continues. Without this wait, an old write that a slow
  /// disk still had pending could overwrite a newer one.
  /// Errors: cancelled.
  adverb::task<adverb::result<void>> drain_dismissed_queues(const host_identity& host);
  void remove_controller(std::uint16_t id) noexcept;

 private:
  [[nodiscard]] std::uint16_t next_free_id() noexcept;

  subsystem_description description_;
  std::map<std::uint16_t, controller> controllers_;
  std::uint16_t last_id_ = 0;
  std::list<io_queue_entry*> io_queues_;
  adverb::event io_queue_left_;
  sample::log_once log_wrong_subsystem_;
  sample::log_once log_wrong_host_;
};

}  // namespace nvme
