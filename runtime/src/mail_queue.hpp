#pragma once

#include <adverb/runtime/internal/wakeup.hpp>
#include <adverb/runtime/internal/watch.hpp>
#include <adverb/runtime/mailbox.hpp>

#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

namespace adverb::detail {

/// The receiving end of a mailbox. A sender makes a system call only if the reactor sleeps.
class mail_queue : pinned {
 public:
  explicit mail_queue(wakeup signal) noexcept : wakeup_(std::move(signal)) {}

  /// Starts to receive on this thread's reactor.
  void open();
  /// Refuses further letters, if none is waiting. Says whether it did.
  bool close_if_empty() noexcept;

  /// From any thread.
  bool accept(std::unique_ptr<letter>& sent);

  /// These three are as on a poller.
  bool poll() noexcept {
    if (taken_.empty() && !any_arrived_.load(std::memory_order_relaxed)) return false;
    deliver_some();
    return true;
  }
  void arm() noexcept;
  void disarm() noexcept;

 private:
  static constexpr std::size_t letters_per_poll = 256;

  void deliver_some() noexcept;
  void on_wakeup(poll_events /*events*/) const noexcept { wakeup_->clear(); }

  std::mutex mutex_;
  std::vector<std::unique_ptr<letter>> arrived_;
  std::optional<wakeup> wakeup_;  ///< Empty once the mail_queue is closed.
  bool sleeping_ = false;
  std::atomic<bool> any_arrived_ = false;  ///< Spares an idle poll the lock.

  // The reactor's alone.
  std::vector<std::unique_ptr<letter>> taken_;
  std::size_t delivered_ = 0;
  watch watch_{callback<poll_events>::to<&mail_queue::on_wakeup>(this)};
};

}  // namespace adverb::detail
