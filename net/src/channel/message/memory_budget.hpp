#pragma once

#include <adverb/net/memory_charge.hpp>
#include <adverb/runtime/detail/timer.hpp>
#include <adverb/runtime/event.hpp>
#include <adverb/runtime/internal/shortage_log.hpp>

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

namespace adverb::detail {

/// The limit on the memory that a server holds for all of its peers together, on all of its
/// reactors.
///
/// A peer gets more memory only if what it already holds is no more than what would remain free. So
/// n busy peers each get about 1/(n+1) of the budget. One peer at a time may overdraw, that is,
/// exceed the budget. Overdrawing admits a message of any size, and keeps peers from waiting for
/// each other forever.
class memory_budget : pinned {
 public:
  memory_budget(std::uint64_t bytes, std::shared_ptr<shortage_log> log) noexcept
      : limit_(bytes), log_(std::move(log)) {}

  /// The error to report when the budget has no space.
  [[nodiscard]] error exhausted() const noexcept;
  /// Logs a failure. Only the first failure of each shortage is logged.
  void report(const error& failure) const noexcept { log_->report(failure); }

 private:
  friend class memory_account;

  /// The remaining eighth is reserved for small messages.
  [[nodiscard]] std::uint64_t limit_for_large() const noexcept { return limit_ - (limit_ / 8); }

  std::uint64_t limit_;
  std::shared_ptr<shortage_log> log_;
  std::atomic<std::uint64_t> used_ = 0;
  std::atomic<bool> overdrawn_ = false;
  /// When a peer that holds little last found no space, and could not overdraw because another peer
  /// was doing so.
  std::atomic<time_point> starved_at_ = time_point::min();
  /// Like `starved_at_`, but only for messages that are small enough to fit in a peer's share.
  std::atomic<time_point> starved_of_share_at_ = time_point::min();
};

/// One connection's share of a `memory_budget`. Until `join` is called, every charge succeeds and
/// nothing is counted. The `try_charge` functions return `nullopt` if the budget has no space.
class memory_account : pinned {
 public:
  /// `on_room` is called when a charge that failed is worth retrying. `on_review` is called every
  /// `review_period` while the account holds more than a few small messages.
  memory_account(callback<> on_room, callback<> on_review) noexcept
      : on_room_(on_room), on_review_(on_review) {}

  static constexpr std::chrono::milliseconds review_period{100};

  void join(std::shared_ptr<memory_budget> budget) noexcept { budget_ = std::move(budget); }
  /// Null until `join` is called.
  [[nodiscard]] memory_budget* budget() const noexcept { return budget_.get(); }

  /// Charges for a large message that is beginning to arrive. `arriving` is the amount already
  /// charged for this connection's unfinished messages.
  std::optional<memory_charge> try_charge_request(std::uint64_t bytes,
                                                  std::uint64_t arriving) noexcept;
  /// Charges in advance for a large reply that has not been produced yet. The memory of this
  /// connection's requests does not count against its share here, since those requests are waiting
  /// for replies.
  std::optional<memory_charge> try_charge_reply(std::uint64_t bytes) noexcept;
  /// Charges for a reply that already exists, and so can't wait. `bytes` is its size beyond the
  /// `reserved` amount. The charge may use all of the free budget for large messages, not only this
  /// peer's share. It also succeeds if `bytes` is at most `reserved`, or if this is the peer's only
  /// reply. That last case can take the server to twice its budget.
  std::optional<memory_charge> try_charge_made_reply(std::uint64_t bytes,
                                                     std::uint64_t reserved) noexcept;
  /// Charges for a small message, which never waits. An eighth of the budget is reserved for small
  /// messages.
  memory_charge charge_small(std::uint64_t bytes) noexcept;
  [[nodiscard]] bool has_too_many_small() const noexcept;
  /// Charges for a buffer, such as a stream's window. The charge counts as small, but succeeds only
  /// within a fair share of the first half of the budget.
  std::optional<memory_charge> try_charge_buffer(std::uint64_t bytes) noexcept;

  /// Whether some peer has recently found no space, and freeing this account's memory could help
  /// that peer.
  [[nodiscard]] bool is_in_the_way() const noexcept;
  /// An event that is set each time `on_room` is called.
  [[nodiscard]] event& room() noexcept { return room_; }
  /// Stops the account's timers. Call this when the connection has ended.
  void close() noexcept;

 private:
  friend memory_charge;
  using kind = charge_kind;

  /// Small messages are added to the shared total in steps of this size, so that most need no
  /// atomic operation. Less than one step is not counted at all.
  static constexpr std::uint64_t small_step_bytes = 64U << 10U;
  /// Peers on other reactors free memory without notifying this account, so a waiting account
  /// retries with exponential backoff.
  static constexpr std::chrono::milliseconds shortest_pause{1};
  static constexpr std::chrono::milliseconds longest_pause{64};

  /// `beside` is the memory that the peer already holds and that counts against its share.
  std::optional<memory_charge> try_charge(kind of, std::uint64_t bytes, std::uint64_t beside,
                                          bool may_overdraw) noexcept;
  [[nodiscard]] bool try_take_share(std::uint64_t bytes, std::uint64_t beside) noexcept;
  [[nodiscard]] bool try_overdraw(std::uint64_t bytes) noexcept;
  [[nodiscard]] static bool is_recent(const std::atomic<time_point>& starved_at) noexcept;
  void retry_later() noexcept;
  void review_later() noexcept;
  memory_charge add(kind of, std::uint64_t bytes, bool is_overdraft) noexcept;
  void remove(const memory_charge& charge, std::uint64_t bytes) noexcept;
  void set_small(std::uint64_t bytes) noexcept;
  [[nodiscard]] std::uint64_t& held(kind of) noexcept {
    return held_[static_cast<std::size_t>(of)];
  }
  void retry() noexcept;
  void review() noexcept;

  callback<> on_room_;
  callback<> on_review_;
  std::shared_ptr<memory_budget> budget_;
  /// The bytes held for each `charge_kind`, including overdrafts.
  std::array<std::uint64_t, 3> held_{};
  std::uint64_t overdrawn_ = 0;
  time_point next_overdraft_;
  time_point waiting_since_;
  duration pause_ = shortest_pause;
  bool closed_ = false;
  event room_;
  timer retry_{callback<>::to<&memory_account::retry>(this)};
  timer review_{callback<>::to<&memory_account::review>(this)};
};

}  // namespace adverb::detail
