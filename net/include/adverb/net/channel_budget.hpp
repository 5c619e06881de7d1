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

/// A budget like that of `serve_options::memory_bytes`, for channels that come from no `serve`.
/// Its copies are one budget, and may be used on any reactor.
class server_budget {
 public:
  explicit server_budget(std::uint64_t bytes);

 private:
  friend class channel_budget;

  std::shared_ptr<detail::memory_budget> shared_;
};

/// One peer's share of its server's budget, for a protocol that holds memory on the peer's behalf.
/// A channel that has no budget counts nothing, and admits everything.
class channel_budget {
 public:
  explicit channel_budget(const channel& peer) noexcept;

  /// Does nothing if the channel has a budget already.
  void join(const server_budget& budget) noexcept;

  /// The charge for the latest message of over 16 KiB that was received. Unless it is taken, it
  /// ends when the next one begins.
  [[nodiscard]] memory_charge take_message_charge() noexcept;

  /// For memory that can't wait, such as an open call's. It is never refused, so take on no new
  /// work while `is_over_share`.
  [[nodiscard]] memory_charge charge(std::uint64_t bytes) noexcept;
  [[nodiscard]] bool is_over_share() const noexcept;
  /// For a buffer that only adds speed. These get no more than half of the budget.
  [[nodiscard]] std::optional<memory_charge> try_charge_buffer(std::uint64_t bytes) noexcept;

  /// For a large reply that is yet to be made. If it is refused, reset `room` and wait for that.
  [[nodiscard]] std::optional<memory_charge> try_charge_reply(std::uint64_t bytes) noexcept;
  /// For `bytes` that a finished reply has beyond those `reserved` for it. They may take whatever
  /// is free. They are also admitted if they are no more than `reserved`, or if this is the peer's
  /// only reply and the server holds less than twice its budget.
  [[nodiscard]] std::optional<memory_charge> try_charge_made_reply(std::uint64_t bytes,
                                                                   std::uint64_t reserved) noexcept;
  /// Is set when a reply's charge is worth another try, and when the connection ends.
  [[nodiscard]] event& room() noexcept;

  /// An `out_of_resources` that names the budget, for work that is refused.
  [[nodiscard]] error exhausted() const noexcept;

 private:
  detail::counted_ptr<detail::channel_state> state_;
};

}  // namespace adverb
