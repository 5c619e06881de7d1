#pragma once

#include <adverb/adverb.hpp>

#include <chrono>
#include <cstddef>
#include <deque>
#include <list>
#include <string>
#include <vector>

#include "common/output.hpp"
#include "nvme/disk.hpp"
#include "nvme/subsystem.hpp"

namespace nvme {

struct target_options {
  std::string nqn;
  std::vector<std::string> allowed_hosts = {};  ///< If empty, every host is allowed.
  /// How long a new queue may wait for its Connect command. Linux connects all of its queues before
  /// it sends those commands.
  adverb::duration connect_timeout = std::chrono::seconds{30};
  std::size_t max_queues = 4096;  ///< The total for all hosts.
};

/// Exports a disk as the only namespace of an NVMe subsystem. The admin queues run on the reactor
/// that created the target, and the I/O queues are assigned to the cores round-robin.
class target {
 public:
  /// `cores` must outlive the target. Throws `adverb::exception`.
  target(const disk& exported, const adverb::reactor_group& cores, target_options options);

  /// Serves hosts until cancelled, and then syncs the disk.
  adverb::task<adverb::result<void>> serve(adverb::listener& listener);

 private:
  adverb::task<void> attend(adverb::connection_request request);
  [[nodiscard]] bool make_room() noexcept;
  adverb::task<adverb::error> serve_admin_queue(adverb::connection_request request,
                                                queue_request asked, queue_place& own);
  adverb::task<adverb::error> serve_io_queue(adverb::connection_request request,
                                             queue_request asked, queue_place& own);

  const adverb::reactor_group& cores_;
  target_options options_;
  subsystem subsystem_;
  disk_access admin_disk_;
  std::deque<disk_access> core_disks_;
  std::size_t next_core_ = 0;
  std::list<queue_place> places_;  ///< The oldest first.
  sample::log_once log_rejection_;
  sample::log_once log_no_memory_;
};

}  // namespace nvme
