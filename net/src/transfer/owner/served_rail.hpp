#pragma once

#include <adverb/net/channel.hpp>
#include <adverb/net/channel_control.hpp>
#include <adverb/runtime/detail/counted.hpp>
#include <adverb/verbs/internal/one_sided_batches.hpp>

#include <optional>
#include <utility>

#include "transfer/protocol/background.hpp"
#include "transfer/protocol/transfer_wire.hpp"

namespace adverb::detail::transfers {

/// The owner's end of a rail. No WRITE can land through it once its queue pair is destroyed, and
/// all that the engine promises about WRITEs rests on that.
class served_rail final : public counted {
 public:
  served_rail(channel its_link, std::uint64_t serial) noexcept
      : link(std::move(its_link)), ticket{serial, draw_random_id()} {}

  /// Takes the rail's queue pair, unless it has one or is ending. Says whether it did.
  [[nodiscard]] bool attach(queue_pair connection) noexcept {
    if (is_ending_ || connection_) return false;
    connection_ = std::move(connection);
    return true;
  }

  /// Null unless it can carry pages.
  [[nodiscard]] const queue_pair* live_connection() const noexcept {
    return is_ending_ || !connection_ ? nullptr : &*connection_;
  }

  /// Begins to end both connections, without blocking.
  void cut() noexcept {
    if (std::exchange(is_ending_, true)) return;
    channel_control{link}.fail(errc::closed);
    if (connection_) end_without_blocking(*connection_, errc::closed);
  }

  /// Cuts it, and blocks until its queue pair is destroyed.
  void fence_now() noexcept {
    cut();
    if (connection_) connection_->abort();
  }

  /// The same without blocking. Stop: has no effect.
  task<void> fence() {
    cut();
    if (connection_) co_await until_destroyed(*connection_);
  }

  channel link;
  const rail_ticket ticket;

 private:
  std::optional<queue_pair> connection_;
  bool is_ending_ = false;
};

}  // namespace adverb::detail::transfers
