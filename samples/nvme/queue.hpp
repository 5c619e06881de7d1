#pragma once

#include <adverb/adverb.hpp>

#include "nvme/connecting.hpp"
#include "nvme/slot.hpp"

namespace nvme {

/// The result of a command's last work request. An error ends the queue.
using answered = adverb::result<adverb::work_completion>;

/// One connection of a host, which carries one submission queue and its completion queue. This is
/// what the admin queue and the I/O queues share: a coroutine for each entry, and Connect.
class queue {
 public:
  queue(queue_request asked, adverb::duration connect_timeout) noexcept
      : asked_(asked), position_{asked.id, asked.entries}, timeout_(connect_timeout) {}
  queue(queue&&) = delete;
  virtual ~queue() = default;

  /// Accepts the request, and serves commands until the connection ends.
  /// Returns: the reason why the connection ended. No command is running by then.
  adverb::task<adverb::error> serve(adverb::connection_request request);

 protected:
  /// Ends the queue unless this is called again within `limit`.
  void restart_timer(adverb::duration limit) noexcept;

 private:
  /// Returns the completion for a well-formed Connect. An error ends the queue.
  virtual adverb::task<adverb::result<completion>> connect(const connect_request& request,
                                                           adverb::queue_pair& connection) = 0;
  /// Executes and answers any other command, once Connect has succeeded.
  virtual adverb::task<answered> execute(slot& place, command given) = 0;
  /// Called when the queue starts to end. Its commands may still be running.
  virtual void on_ending() noexcept {}

  enum class stage : std::uint8_t { unconnected, connecting, connected };

  adverb::task<adverb::error> serve_slots(adverb::queue_pair& connection,
                                          adverb::registered_slice memory);
  adverb::task<adverb::error> serve_slot(slot& place, adverb::queue_pair& connection);
  adverb::task<answered> answer_connect(slot& place, command given, adverb::queue_pair& connection);
  adverb::task<adverb::error> watch_timer();

  queue_request asked_;
  queue_position position_;
  stage stage_ = stage::unconnected;
  adverb::duration timeout_;
  adverb::event timer_restarted_;
};

}  // namespace nvme
