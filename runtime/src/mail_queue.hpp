#pragma once

#include <adverb/runtime/internal/fork.hpp>
#include <adverb/runtime/internal/wakeup.hpp>
#include <adverb/runtime/internal/watch.hpp>
#include <adverb/runtime/mailbox.hpp>

#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>

namespace adverb::detail {

/// The receiving end of a mailbox. A sender makes a system call only if the reactor sleeps.
class mail_queue : pinned {
 public:
  explicit mail_queue(wakeup signal) noexcept : wakeup_(std::move(signal)) {}

  /// Starts to receive on this thread's reactor.
  void open();
  /// Refuses further mail, if none is waiting. Says whether it did.
  bool close_if_empty() noexcept;

  static mail_queue& of(const mailbox& handle) noexcept { return *handle.mail_; }

  /// From any thread. Says whether it took the mail item, which it can do without allocating.
  bool accept(std::unique_ptr<mail_item>& sent) noexcept;
  [[nodiscard]] bool is_inherited() const noexcept { return process_.is_inherited(); }

  /// These three are as on a poller.
  bool poll() noexcept {
    if (taken_.empty() && !any_arrived_.load(std::memory_order_relaxed)) return false;
    deliver_some();
    return true;
  }
  void arm() noexcept;
  void disarm() noexcept;

 private:
  static constexpr std::size_t items_per_poll = 256;

  void deliver_some() noexcept;
  void leave_to_parent() noexcept;
  void on_wakeup(poll_events /*events*/) const noexcept { wakeup_->clear(); }

  std::mutex mutex_;
  intrusive_list<mail_item> arrived_;  ///< They are owned here, and in `taken_`.
  std::optional<wakeup> wakeup_;       ///< Empty once the mail_queue is closed.
  bool sleeping_ = false;
  std::atomic<bool> any_arrived_ = false;  ///< Spares an idle poll the lock.

  // The reactor's alone.
  intrusive_list<mail_item> taken_;
  watch watch_{callback<poll_events>::to<&mail_queue::on_wakeup>(this)};

  process_stamp process_;
  fork_hook on_fork_{callback<>::to<&mail_queue::leave_to_parent>(this)};
};

}  // namespace adverb::detail
