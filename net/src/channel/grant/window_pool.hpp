#pragma once

#include <adverb/runtime/event.hpp>
#include <adverb/runtime/task.hpp>
#include <adverb/verbs/internal/memory_user.hpp>
#include <adverb/verbs/internal/memory_window.hpp>
#include <adverb/verbs/internal/protocol_port.hpp>

#include <cstdint>
#include <list>
#include <optional>

#include "key_history.hpp"

namespace adverb::detail {

/// A window, and its one work request.
struct pooled_window : pinned {
  pooled_window(const connection_memory& on, driver::owned<ibv_mw> native) noexcept
      : window(on, std::move(native)) {
    idle.set();
  }

  void on_request_ended() noexcept {
    window.end_request();
    idle.set();
  }

  memory_window window;
  standing_request<send_entry> request{callback<>::to<&pooled_window::on_request_ended>(this)};
  event idle;  ///< No request is in flight.
  bool is_bound = false;
};

/// A channel's memory windows. Making or freeing one is a slow verb, so they are used again.
class window_pool final : memory_user {
 public:
  using lease = std::list<pooled_window>::iterator;

  window_pool(const protocol_port& port, const connection_memory& memory, key_history& history,
              callback<const error&> abort_channel) noexcept;

  [[nodiscard]] bool can_cover(const registered_slice& memory) const noexcept {
    return !is_ending_ && memory_window::can_cover(memory_, memory);
  }

  /// Whether `try_bind` has a window. If not, `add_spare` makes one.
  [[nodiscard]] bool has_spare() noexcept;
  task<result<void>> add_spare();

  /// Queues a bind with a key that is not in the history, ahead of all later packets.
  [[nodiscard]] std::optional<lease> try_bind(const registered_slice& memory, access allowed);
  /// These two need it idle, and must come in this order.
  void invalidate(lease bound) noexcept;
  void give_back(lease invalidated) noexcept;
  /// Kills its key now, by a slow verb. A request in flight costs the connection.
  void destroy(lease any) noexcept;

  /// The connection is ending, and the keys of those that are lent live until it has ended.
  [[nodiscard]] bool are_dying() const noexcept { return are_dying_; }
  void on_ended() noexcept;

 private:
  void list_regions(region_visitor visit) override;
  void on_region_destroyed() noexcept override;
  void post(pooled_window& own, const std::optional<ibv_send_wr>& request) noexcept;
  void on_ending() noexcept;
  void close_lent() noexcept;

  const protocol_port& port_;
  const connection_memory& memory_;
  key_history& history_;
  callback<const error&> abort_channel_;
  std::list<pooled_window> lent_;
  std::list<pooled_window> spare_;
  /// All their keys are in the history, as of this generation.
  std::list<pooled_window> spent_;
  std::uint64_t spent_in_ = 0;
  bool is_ending_;
  bool are_dying_ = false;
};

}  // namespace adverb::detail
