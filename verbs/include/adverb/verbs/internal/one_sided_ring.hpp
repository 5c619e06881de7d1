#pragma once

#include <adverb/runtime/detail/callback.hpp>
#include <adverb/runtime/detail/counted.hpp>
#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/verbs/detail/opcodes.hpp>
#include <adverb/verbs/detail/pending_requests.hpp>
#include <adverb/verbs/detail/work_entry.hpp>
#include <adverb/verbs/queue_pair.hpp>

#include <cstdint>
#include <vector>

namespace adverb::detail {

/// A work request for each slot of a send queue, for a protocol that posts many READs and WRITEs
/// and has checked them itself. Nothing else may be posted to that queue.
///
/// Requests are added in batches, which complete in order. Where the device allows, only the last
/// request of a batch gets a CQE.
class one_sided_ring : pinned {
  struct slot {
    send_entry entry;
    ibv_sge element;
    slot* successor;
  };

 public:
  struct keys {
    std::uint32_t local;
    std::uint32_t remote;
  };

  /// Adds requests of one opcode and one pair of keys. It is a value, so that a loop can keep it in
  /// registers.
  class writer {
   public:
    /// The ring must have room. `length` is from 1 to the device's longest message.
    [[gnu::always_inline]] void add(std::uint64_t local, std::uint64_t remote,
                                    std::uint32_t length) noexcept {
      send_entry& entry = next_->entry;
      next_->element = {local, length, keys_.local};
      next_ = next_->successor;
      entry.native.wr_id = id_;
      entry.native.next = &next_->entry.native;
      entry.native.opcode = opcode_;
      entry.native.send_flags = flags_;
      entry.native.wr.rdma.remote_addr = remote;
      entry.native.wr.rdma.rkey = keys_.remote;
      entry.on_end = nullptr;
      entry.state = {.stage = entry_stage::in_flight};
      id_ += id_step;
    }

   private:
    friend one_sided_ring;

    slot* next_;
    std::uint64_t id_;
    ibv_wr_opcode opcode_;
    unsigned flags_;
    keys keys_;
  };

  /// `on_batch_done` is called for each batch that succeeds, while CQEs are being delivered. The
  /// other batches are free once the connection has ended.
  one_sided_ring(const queue_pair& connection, callback<> on_batch_done);
  /// Aborts the connection if a batch is in flight.
  ~one_sided_ring();

  /// While this is false, nothing may be added.
  [[nodiscard]] bool is_open() const noexcept;
  /// How many requests can be added.
  [[nodiscard]] std::uint32_t room() const noexcept { return room_; }
  /// Of memory that the queue pair can use.
  [[nodiscard]] std::uint32_t local_key(const registered_slice& memory) const noexcept;
  /// Changes when a batch completes, and on the built-in device when bytes come from the peer.
  [[nodiscard]] std::uint64_t progress() const noexcept;

  [[nodiscard]] writer begin(opcode kind, keys its_keys) const noexcept {
    const bool in_order = base().rules().capabilities.acknowledged_sends;
    writer made;
    made.next_ = next_;
    made.id_ = base().pending<send_entry>().first_id();
    made.opcode_ = static_cast<ibv_wr_opcode>(kind);
    made.flags_ = in_order ? 0U : unsigned{IBV_SEND_SIGNALED};
    made.keys_ = its_keys;
    return made;
  }
  /// Keeps what the latest writer has added, which was so many `bytes`.
  void commit(writer used, std::uint64_t bytes) noexcept;
  /// Makes a batch of the requests since the last one, of which there must be some.
  void end_batch() noexcept;
  /// Hands the new batches to the device in one call. It must follow in the same step.
  void post() noexcept;

 private:
  [[nodiscard]] queue_pair_base& base() const noexcept { return queue_pair_base::of(owner_); }
  [[nodiscard]] slot& newest() noexcept;
  void on_batch_end() noexcept;

  counted_ptr<queue_pair_state> owner_;
  callback<> on_batch_done_;
  callback<> on_batch_end_ = callback<>::to<&one_sided_ring::on_batch_end>(this);
  std::vector<slot> slots_;
  /// For the first slot of each batch, the batch's size.
  std::vector<std::uint32_t> batch_sizes_;
  slot* next_;
  std::uint32_t room_;
  std::uint32_t oldest_ = 0;
  std::uint32_t unbatched_ = 0;
  std::uint32_t unposted_ = 0;
  std::uint64_t batches_done_ = 0;
};

/// `queue_pair::abort`, but an RDMA device's queue pair is destroyed on another thread. The device
/// has let go of everything once `wait_closed` returns.
void end_without_blocking(const queue_pair& connection, const error& reason) noexcept;

}  // namespace adverb::detail
