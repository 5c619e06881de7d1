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

/// The bytes that a server may hold for all of its peers together, on all of its reactors.
///
/// A peer gets more only while it holds no more than would then be free, so n busy peers have about
/// 1/(n+1) of the budget each. One peer at a time may overdraw the budget. That lets in a message
/// of any size, and keeps peers from waiting for each other for ever.
class memory_budget : pinned {
 public:
  memory_budget(std::uint64_t bytes, std::shared_ptr<shortage_log> log) noexcept
      : limit_(bytes), log_(std::move(log)) {}

  /// The error for what the budget has no room for.
  [[nodiscard]] error exhausted() const noexcept;
  /// Logs a failure, and of each shortage only the first.
  void report(const error& failure) const noexcept { log_->report(failure); }

 private:
  friend class memory_account;

  /// Small messages have the rest to themselves.
  [[nodiscard]] std::uint64_t limit_for_large() const noexcept { return limit_ - (limit_ / 8); }

  std::uint64_t limit_;
  std::shared_ptr<shortage_log> log_;
  std::atomic<std::uint64_t> used_ = 0;
  std::atomic<bool> overdrawn_ = false;
  /// When a peer that holds little last found no room, and could not overdraw.
  std::atomic<time_point> starved_at_ = time_point::min();
  /// The same, for a message that is small enough to need no overdraft.
  std::atomic<time_point> starved_of_share_at_ = time_point::min();
};

/// One connection's part of a `memory_budget`. Until it joins one, everything is admitted and
/// nothing is counted.
class memory_account : pinned {
 public:
  /// `on_room` is called when a charge that was refused is worth another try, and `on_review` every
  /// `review_period` while it holds more than a few small messages.
  memory_account(callback<> on_room, callback<> on_review) noexcept
      : on_room_(on_room), on_review_(on_review) {}

  static constexpr std::chrono::milliseconds review_period{100};

  void join(std::shared_ptr<memory_budget> budget) noexcept { budget_ = std::move(budget); }
  /// Or null.
  [[nodiscard]] memory_budget* budget() const noexcept { return budget_.get(); }

  /// For a large message that begins to arrive. `arriving` is what its unfinished ones have taken.
  std::optional<memory_charge> try_charge_request(std::uint64_t bytes,
                                                  std::uint64_t arriving) noexcept;
  /// For a large reply that is yet to be made. The requests that wait for it don't stand in its
  /// way.
  std::optional<memory_charge> try_charge_reply(std::uint64_t bytes) noexcept;
  /// For one that exists already, and so can't wait. It may take whatever is free. It is also kept
  /// if it needs no more again than was `reserved` for it, or is the peer's only one, which can
  /// take the server to twice its budget.
  std::optional<memory_charge> try_charge_made_reply(std::uint64_t bytes,
                                                     std::uint64_t reserved) noexcept;
  /// Small messages never wait. They have an eighth of the budget that large ones can't take.
  memory_charge charge_small(std::uint64_t bytes) noexcept;
  [[nodiscard]] bool has_too_many_small() const noexcept;
  /// Counts as small, but is admitted only to a fair share of the budget's first half.
  std::optional<memory_charge> try_charge_buffer(std::uint64_t bytes) noexcept;

  /// Whether some peer can get no room, and the memory that this one holds could help it.
  [[nodiscard]] bool is_in_the_way() const noexcept;
  /// Is set along with each call of `on_room`.
  [[nodiscard]] event& room() noexcept { return room_; }
  /// Stops its timers, for a connection that has ended.
  void close() noexcept;

 private:
  friend memory_charge;
  using kind = charge_kind;

  /// Small messages are counted in steps of this, so that most touch no atomic. The first is free.
  static constexpr std::uint64_t small_step_bytes = 64U << 10U;
  /// Peers on other reactors free memory too, so one that waits looks again after growing pauses.
  static constexpr std::chrono::milliseconds shortest_pause{1};
  static constexpr std::chrono::milliseconds longest_pause{64};

  /// `beside` is what the peer holds that counts against its share.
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
  /// By kind, overdrafts included.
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
