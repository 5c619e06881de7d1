#pragma once

#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/event.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/runtime/semaphore.hpp>
#include <adverb/runtime/task.hpp>

#include <cstddef>
#include <map>
#include <string_view>
#include <utility>

namespace adverb::detail {

/// Counts one connection's unsent replies, so that handlers wait for a client that is not reading.
///
/// A reply's size is known only once it has been made, so the guess is that it resembles those of
/// similar calls. Each method has an account for each size class of request. A call waits when its
/// own account is full, or the total is, but never while its own account is empty.
class reply_backlog : pinned {
 public:
  /// Replies up to this size are not counted: the limit on open calls bounds them.
  static constexpr std::size_t small_reply_bytes = std::size_t{4} << 10U;

  struct account {
    std::size_t unsent_bytes = 0;
    std::size_t waiting_calls = 0;
    /// Only the oldest waiting call watches for room.
    semaphore first_in_line{1};
  };

  /// Counts a reply while it lives.
  class entry : pinned {
   public:
    entry(reply_backlog& backlog, account& charged, std::size_t reply_bytes) noexcept;
    ~entry();

   private:
    reply_backlog& backlog_;
    account& account_;
    std::size_t bytes_;
  };

  /// `method` must outlive the backlog.
  account& account_of(std::string_view method, std::size_t request_bytes);

  /// Whether any call at all may start, which saves finding its account.
  [[nodiscard]] bool admits_all() const noexcept {
    return unsent_bytes_ <= account_limit_bytes && waiting_calls_ == 0;
  }
  [[nodiscard]] bool admits(const account& own) const noexcept {
    return own.waiting_calls == 0 && has_room(own);
  }
  /// First come, first served. Errors: cancelled.
  task<result<void>> wait_for_room(account& own);

 private:
  static constexpr std::size_t account_limit_bytes = std::size_t{64} << 20U;
  static constexpr std::size_t total_limit_bytes = std::size_t{256} << 20U;

  [[nodiscard]] bool has_room(const account& own) const noexcept {
    return own.unsent_bytes == 0 ||
           (own.unsent_bytes <= account_limit_bytes && unsent_bytes_ <= total_limit_bytes);
  }

  std::map<std::pair<std::string_view, int>, account> accounts_;
  std::size_t unsent_bytes_ = 0;
  std::size_t waiting_calls_ = 0;
  event reply_went_;
};

}  // namespace adverb::detail
