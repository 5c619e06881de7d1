#pragma once

#include <adverb/runtime/detail/callback.hpp>
#include <adverb/runtime/detail/counted.hpp>
#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/verbs/detail/pending_requests.hpp>
#include <adverb/verbs/detail/work_entry.hpp>
#include <adverb/verbs/queue_pair.hpp>

#include <cstdint>
#include <vector>

namespace adverb::detail {

/// A send queue for a protocol that posts many READs and WRITEs, and has checked them itself.
/// Nothing else may be posted to that queue.
///
/// A batch has one `wr_id` and one CQE, and is one request to the rest of the queue pair. It must
/// end with a READ, whose completion shows on every device that the requests before it are done.
class one_sided_batches : pinned {
  /// A device copies these as they are posted, so each post uses them from the first on.
  struct request {
    ibv_send_wr native;
    ibv_sge element;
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
    /// The queue must have room. `length` is from 1 to the device's longest message.
    [[gnu::always_inline]] void add(std::uint64_t local, std::uint64_t remote,
                                    std::uint32_t length) noexcept {
      next_->native.wr_id = id_;
      next_->native.opcode = opcode_;
      next_->native.wr.rdma.remote_addr = remote;
      next_->native.wr.rdma.rkey = keys_.remote;
      next_->element = {local, length, keys_.local};
      ++next_;
    }

   private:
    friend one_sided_batches;

    writer(request* next, std::uint64_t id, opcode kind, keys its_keys) noexcept
        : next_(next), id_(id), opcode_(static_cast<ibv_wr_opcode>(kind)), keys_(its_keys) {}

    request* next_;
    std::uint64_t id_;
    ibv_wr_opcode opcode_;
    keys keys_;
  };

  /// `on_done` is called for each batch that succeeds, oldest first, while CQEs are being
  /// delivered. The other batches are free once the connection has ended.
  one_sided_batches(const queue_pair& connection, callback<> on_done);
  /// Aborts the connection if a batch is in flight.
  ~one_sided_batches();

  /// While this is false, nothing may be added.
  [[nodiscard]] bool is_open() const noexcept;
  /// How many requests can be added.
  [[nodiscard]] std::uint32_t room() const noexcept { return room_; }
  /// Of memory that the queue pair can use.
  [[nodiscard]] std::uint32_t local_key(const registered_slice& memory) const noexcept;
  /// Changes when a batch completes, and on the built-in device when bytes come from the peer.
  [[nodiscard]] std::uint64_t progress() const noexcept;

  [[nodiscard]] writer begin(opcode kind, keys its_keys) noexcept {
    return {&requests_[added_], base().pending<send_entry>().first_id(), kind, its_keys};
  }
  /// Keeps what the latest writer has added, which was so many `bytes`.
  void commit(writer used, std::uint64_t bytes) noexcept;
  /// Makes a batch of the requests since the last one. Destroying the region of the first of them
  /// ends the connection, and any other region must outlive it.
  void end_batch() noexcept;
  /// Hands the new batches to the device in one call. It must follow in the same step.
  void post() noexcept;

 private:
  struct batch {
    send_entry entry;
    ibv_sge element;
    std::uint32_t size;
  };

  [[nodiscard]] queue_pair_base& base() const noexcept { return queue_pair_base::of(owner_); }
  [[nodiscard]] batch& batch_at(std::uint64_t serial) noexcept {
    return batches_[serial % batches_.size()];
  }
  void on_batch_end() noexcept;

  counted_ptr<queue_pair_state> owner_;
  callback<> on_done_;
  callback<> on_batch_end_ = callback<>::to<&one_sided_batches::on_batch_end>(this);
  std::vector<request> requests_;
  std::vector<batch> batches_;
  std::uint32_t room_;
  /// Of the requests since the last post, and how many of those are in batches.
  std::uint32_t added_ = 0;
  std::uint32_t batched_ = 0;
  /// Serial numbers of batches.
  std::uint64_t done_ = 0;
  std::uint64_t posted_ = 0;
  std::uint64_t ended_ = 0;
};

/// `queue_pair::abort`, but an RDMA device's queue pair is destroyed on another thread. The device
/// has let go of everything once `wait_closed` returns.
void end_without_blocking(const queue_pair& connection, const error& reason) noexcept;

}  // namespace adverb::detail
