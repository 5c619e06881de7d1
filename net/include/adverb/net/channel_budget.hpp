#pragma once

#include <adverb/net/channel.hpp>
#include <adverb/net/memory_charge.hpp>
#include <adverb/runtime/event.hpp>

#include <cstdint>
#include <memory>
#include <optional>

namespace adverb {

namespace detail {
class memory_budget;
}

/// A memory budget like `serve_options::memory_bytes`, for channels that were not accepted by
/// `channel_listener::serve`. Copies share one budget, and may be used on any reactor.
class server_budget {
 public:
  explicit server_budget(std::uint64_t bytes);

 private:
  friend class channel_budget;

  std::shared_ptr<detail::memory_budget> shared_;
};

/// One peer's share of its server's memory budget. A protocol charges the memory that it holds for
/// the peer to this share. If the channel has no budget, nothing is counted and every charge
/// succeeds.
class channel_budget {
 public:
  explicit channel_budget(const channel& peer) noexcept;

  /// Makes the channel count against `budget`. Does nothing if the channel already has a budget.
  void join(const server_budget& budget) noexcept;

  /// Takes over the charge for the most recently received message of over 16 KiB. A charge that is
  /// not taken is released at the latest when the next such message begins to arrive.
  [[nodiscard]] memory_charge take_message_charge() noexcept;

  /// Charges memory that can't wait for budget, such as the state of an open call. This never
  /// fails, so accept no new work while `is_over_share()` is true.
  [[nodiscard]] memory_charge charge(std::uint64_t bytes) noexcept;
  /// Whether the peer holds more than its share through `charge` and `try_charge_buffer`.
  [[nodiscard]] bool is_over_share() const noexcept;
  /// Charges an optional buffer, which only improves performance. Such buffers get at most half of
  /// the budget. Returns an empty optional if there is no space.
  [[nodiscard]] std::optional<memory_charge> try_charge_buffer(std::uint64_t bytes) noexcept;

  /// Reserves space for a large reply that has not been built yet. Returns an empty optional if
  /// there is no space. In that case reset the event `room()`, wait for it, and try again.
  [[nodiscard]] std::optional<memory_charge> try_charge_reply(std::uint64_t bytes) noexcept;
  /// Charges the `bytes` by which a finished reply exceeds the `reserved` bytes that were charged
  /// for it in advance. The charge may use all of the budget's free space. It also succeeds if
  /// `bytes` is at most `reserved`, or if this is the peer's only reply and the server holds less
  /// than twice its budget.
  [[nodiscard]] std::optional<memory_charge> try_charge_made_reply(std::uint64_t bytes,
                                                                   std::uint64_t reserved) noexcept;
  /// An event that is set when a failed charge for a reply is worth retrying, and when the
  /// connection ends.
  [[nodiscard]] event& room() noexcept;

  /// Returns an `out_of_resources` error that names the budget, with which to fail work that does
  /// not fit.
  [[nodiscard]] error exhausted() const noexcept;

 private:
  detail::counted_ptr<detail::channel_state> state_;
};

}  // namespace adverb
