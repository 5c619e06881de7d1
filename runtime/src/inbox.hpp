#pragma once

#include <adverb/runtime/detail/wakeup.hpp>
#include <adverb/runtime/detail/watch.hpp>
#include <adverb/runtime/mailbox.hpp>
#include <adverb/runtime/poller.hpp>

#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

namespace adverb::detail {

/// The receiving end of a mailbox. A sender makes a system call only if the reactor sleeps.
class inbox final : public poller {
 public:
  explicit inbox(wakeup signal) noexcept : wakeup_(std::move(signal)) {}

  /// Starts to receive on this thread's reactor.
  void open();
  /// Refuses further letters, if none is waiting. Says whether it did.
  bool close_if_empty() noexcept;

  /// From any thread.
  bool accept(std::unique_ptr<letter>& sent);

  bool poll() noexcept override;
  void arm() noexcept override;
  void disarm() noexcept override;

 private:
  static constexpr std::size_t letters_per_poll = 256;

  /// Out of line, so that an idle poll is two loads.
  [[gnu::noinline]] void deliver_some() noexcept;
  void on_wakeup(poll_events /*events*/) const noexcept { wakeup_->clear(); }

  std::mutex mutex_;
  std::vector<std::unique_ptr<letter>> arrived_;
  std::optional<wakeup> wakeup_;  ///< Empty once the inbox is closed.
  bool sleeping_ = false;
  std::atomic<bool> any_arrived_ = false;  ///< Spares an idle poll the lock.

  // The reactor's alone.
  std::vector<std::unique_ptr<letter>> taken_;
  std::size_t delivered_ = 0;
  watch watch_{callback<poll_events>::to<&inbox::on_wakeup>(this)};
};

}  // namespace adverb::detail
