#pragma once

#include "nvme/disk.hpp"
#include "nvme/queue.hpp"
#include "nvme/subsystem.hpp"

namespace nvme {

/// A controller's admin queue. The controller exists only as long as this queue. The queue runs on
/// the listener's reactor, so a Keep Alive never waits behind I/O.
class admin_queue final : public queue {
 public:
  admin_queue(queue_request asked, adverb::duration connect_timeout, subsystem& owner,
              queue_place& place, disk_access& disk) noexcept
      : queue(asked, connect_timeout), subsystem_(owner), place_(place), disk_(disk) {}
  ~admin_queue() override;

 private:
  adverb::task<adverb::result<completion>> connect(const connect_request& request,
                                                   adverb::queue_pair& connection) override;
  adverb::task<answered> execute(slot& place, command given) override;
  void on_ending() noexcept override;
  void restart_keep_alive_timer() noexcept;

  subsystem& subsystem_;
  queue_place& place_;
  disk_access& disk_;
  controller* controller_ = nullptr;
};

}  // namespace nvme
