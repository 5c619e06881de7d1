#pragma once

#include <adverb/net/channel_budget.hpp>
#include <adverb/net/detail/reply_estimate.hpp>
#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/detail/timer.hpp>
#include <adverb/runtime/semaphore.hpp>
#include <adverb/runtime/task.hpp>

#include <cstddef>
#include <map>
#include <string_view>
#include <utility>

namespace adverb::detail {

/// Counts one connection's replies that are unsent or still being made, so that handlers wait for a
/// client that is not reading, and for room in the server's budget.
///
/// A reply's size is known only once it has been made, so the guess is that it resembles those of
/// similar calls. Each method has an account for each size class of request. A call waits when its
/// own account is full, or the total is, but never for those while its own account is empty.
class reply_backlog : pinned {
 public:
  /// Replies up to this size are not counted: each open call is charged for one.
  static constexpr std::size_t small_reply_bytes = std::size_t{4} << 10U;

  struct account {
    std::size_t bytes = 0;
    std::size_t waiting_calls = 0;
    /// How often the guess at a reply's size is quartered, since handlers have taken long.
    unsigned doubts = 0;
    /// Only the oldest waiting call watches for room.
    semaphore first_in_line{1};
  };

  /// Counts one call's reply while it lives.
  class entry : pinned {
   public:
    entry(reply_backlog& backlog, account& charged, reply_estimate& estimate) noexcept
        : backlog_(backlog), account_(charged), estimate_(estimate) {}
    ~entry() { count(0); }

    /// Waits for room for a reply like the method's earlier ones. Errors: cancelled.
    task<result<void>> wait_for_likely_room() { return wait_for_room(std::nullopt); }
    /// The same, in place of that, for a size that the handler has stated.
    task<result<void>> wait_for_stated_room(std::size_t reply_bytes);
    /// The handler has returned. Says whether the budget has room for its reply.
    [[nodiscard]] bool try_keep(std::size_t reply_bytes) noexcept;

    /// The request's charge, which then covers as much of the reply.
    memory_charge request;

   private:
    task<result<void>> wait_for_room(std::optional<std::size_t> stated_bytes);
    [[nodiscard]] bool try_reserve(std::optional<std::size_t> stated_bytes) noexcept;
    void drop_guess() noexcept;
    void doubt_guess() noexcept;
    void count(std::size_t reply_bytes) noexcept;

    reply_backlog& backlog_;
    account& account_;
    reply_estimate& estimate_;
    std::size_t weight_ = 0;
    unsigned doubts_ = 0;
    bool is_stated_ = false;
    memory_charge reserved_;
    memory_charge excess_;
    timer patience_{callback<>::to<&entry::doubt_guess>(this)};
  };

  explicit reply_backlog(channel_budget& memory) noexcept : memory_(memory) {}

  /// `method` must outlive the backlog.
  account& account_of(std::string_view method, std::size_t request_bytes);

  /// Whether any call with a small reply may start, which saves finding its account.
  [[nodiscard]] bool admits_all() const noexcept {
    return bytes_ <= account_limit_bytes && waiting_calls_ == 0;
  }

 private:
  static constexpr std::size_t account_limit_bytes = std::size_t{64} << 20U;
  static constexpr std::size_t total_limit_bytes = std::size_t{256} << 20U;

  [[nodiscard]] bool has_room(const account& own) const noexcept {
    return own.bytes == 0 || (own.bytes <= account_limit_bytes && bytes_ <= total_limit_bytes);
  }

  channel_budget& memory_;
  std::map<std::pair<std::string_view, int>, account> accounts_;
  std::size_t bytes_ = 0;
  std::size_t waiting_calls_ = 0;
};

}  // namespace adverb::detail
