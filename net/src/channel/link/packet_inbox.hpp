#pragma once

#include <adverb/runtime/detail/intrusive_list.hpp>
#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/verbs/buffer_pool.hpp>
#include <adverb/verbs/internal/protocol_port.hpp>

#include <array>
#include <cstddef>
#include <optional>
#include <span>

#include "channel_wire.hpp"
#include "credit_ledger.hpp"
#include "packet_outbox.hpp"

namespace adverb::detail {

/// Hears what arrives, while completions are being delivered.
class packet_observer {
 public:
  /// The packet's records are in the inbox by now.
  virtual void on_packet(const packet_header& header,
                         std::optional<remote_slice> offer) noexcept = 0;
  virtual void on_release(std::span<const std::byte> keys) noexcept = 0;
  virtual void on_violation(const char* rule) noexcept = 0;

 protected:
  ~packet_observer() = default;
};

/// Keeps the receives posted, and the records that have arrived until they are consumed.
class packet_inbox : pinned {
 public:
  packet_inbox(const protocol_port& port, credit_ledger& credits, buffer_pool& buffers,
               packet_outbox& outbox, packet_observer& observer) noexcept;

  /// The unconsumed records of the oldest packet, or nothing.
  [[nodiscard]] std::span<const std::byte> records() noexcept {
    return backlog_.empty() ? std::span<const std::byte>{} : backlog_.front().unread;
  }

  /// Keeps the buffer behind `records()` in place, if a spare one can be posted in its stead.
  [[nodiscard]] buffer_hold try_lease() noexcept;
  void consume(std::size_t count) noexcept {
    std::span<std::byte>& unread = backlog_.front().unread;
    unread = unread.subspan(count);
    if (unread.empty()) finish_oldest();
  }

  /// Ignores the packets that are still to come.
  void shut() noexcept { shut_ = true; }
  void discard_backlog() noexcept;

 private:
  struct slot : list_node {
    std::optional<pooled_buffer> buffer;
    std::span<std::byte> unread;
    std::optional<standing_request<receive_entry>> request;
  };

  void post(slot& free) noexcept;
  void on_received() noexcept;
  [[gnu::noinline]] void finish_oldest() noexcept;
  void keep(slot& full) noexcept;
  void recycle(slot& emptied) noexcept;

  const protocol_port& port_;
  credit_ledger& credits_;
  buffer_pool& buffers_;
  packet_outbox& outbox_;
  packet_observer& observer_;
  intrusive_list<slot> posted_;
  intrusive_list<slot> backlog_;
  std::optional<pooled_buffer> replacement_;  ///< For the oldest packet, if it is leased.
  bool shut_ = false;
  std::array<slot, data_packets + control_packets> slots_;
};

}  // namespace adverb::detail
