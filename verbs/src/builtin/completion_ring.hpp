#pragma once

#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/internal/wakeup.hpp>

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <vector>

namespace adverb::detail::builtin {

/// The built-in device's completion channel: an eventfd, and the queues whose arming has fired.
/// Only a read that finds no event clears the eventfd. A reactor needs none, as it watches for
/// edges.
class completion_channel final : public ibv_comp_channel, pinned {
 public:
  completion_channel(ibv_context* device, wakeup signal) noexcept
      : ibv_comp_channel{.context = device, .fd = signal.fd()}, signal_(std::move(signal)) {}

  void raise_event(ibv_cq& queue);
  ibv_cq* take_event() noexcept;
  /// So that `raise_event` needs no memory.
  void add_queue() {
    fired_.reserve(queues_ + 1);
    ++queues_;
  }
  void forget(const ibv_cq& queue) noexcept {
    std::erase(fired_, &queue);
    --queues_;
  }

 private:
  wakeup signal_;
  std::vector<ibv_cq*> fired_;
  std::size_t queues_ = 0;
};

/// The built-in device's completion queue.
class completion_ring : public ibv_cq, pinned {
 public:
  /// As in hardware, a work queue gets its slots back only when their completion is polled.
  struct slot_release {
    std::uint32_t* freed = nullptr;
    std::uint32_t up_to = 0;
  };

  completion_ring(std::shared_ptr<completion_channel> events, std::uint32_t depth, void* identity);
  virtual ~completion_ring() { events_->forget(*this); }

  /// Adds a completion, for the caller to fill in. Every field but those that are always defined
  /// holds junk. One more than the depth overruns the queue, and every poll fails from then on.
  ibv_wc& push(std::uint64_t id, ibv_wc_status status, std::uint32_t pair, slot_release release) {
    if (armed_ || size_ >= room_) [[unlikely]] {
      prepare_push();
    }
    entry& added = at(size_++);
    std::memset(&added.completion, 0xA5, sizeof added.completion);
    added.completion.wr_id = id;
    added.completion.status = status;
    added.completion.qp_num = pair;
    added.completion.vendor_err = 0;
    added.release = release;
    return added.completion;
  }

  int poll(std::span<ibv_wc> into) noexcept;
  void arm() noexcept { armed_ = true; }

  /// The work queue behind `freed` is going. Its completions stay.
  void forget(const std::uint32_t* freed) noexcept;
  /// The same, where nobody needs them.
  virtual void disown(const std::uint32_t* freed) noexcept { forget(freed); }
  /// For a work request that a failed queue pair gives up. Verbs lets a device omit a flush.
  virtual void push_failed(std::uint64_t id, ibv_wc_status status, std::uint32_t pair,
                           slot_release release) {
    push(id, status, pair, release);
  }
  /// A queue pair is about to report its failure or to go, so a poll must see all that has been
  /// pushed.
  virtual void publish() noexcept {}

 protected:
  struct entry {
    ibv_wc completion;
    slot_release release;
  };

  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  entry& at(std::size_t position) noexcept { return ring_[(head_ + position) & mask_]; }
  void truncate(std::size_t count) noexcept { size_ = count; }
  void raise_event() { events_->raise_event(*this); }

 private:
  static constexpr std::size_t smallest_ring = 256;

  void prepare_push();

  std::shared_ptr<completion_channel> events_;
  /// It has its memory from the start, but grows into that as needed, since most is never touched.
  std::vector<entry> ring_;
  std::size_t mask_ = 0;
  std::size_t room_ = 0;
  std::size_t head_ = 0;
  std::size_t size_ = 0;
  bool armed_ = false;
  bool overrun_ = false;
};

}  // namespace adverb::detail::builtin
