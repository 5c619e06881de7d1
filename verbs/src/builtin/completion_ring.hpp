#pragma once

#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/detail/wakeup.hpp>

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace adverb::detail::builtin {

/// The built-in device's completion channel: an eventfd, and the queues whose arming has fired.
class completion_channel final : public ibv_comp_channel, pinned {
 public:
  completion_channel(ibv_context* device, wakeup signal) noexcept
      : ibv_comp_channel{.context = device, .fd = signal.fd()}, signal_(std::move(signal)) {}

  void raise_event(ibv_cq& queue);
  ibv_cq* take_event() noexcept;
  void forget(const ibv_cq& queue) noexcept { std::erase(fired_, &queue); }

 private:
  wakeup signal_;
  std::vector<ibv_cq*> fired_;
};

/// The built-in device's completion queue.
class completion_ring final : public ibv_cq, pinned {
 public:
  /// As in hardware, a work queue gets its slots back only when their completion is polled.
  struct slot_release {
    std::uint32_t* freed = nullptr;
    std::uint32_t up_to = 0;
  };

  completion_ring(std::shared_ptr<completion_channel> events, std::uint32_t depth, void* identity);
  ~completion_ring() { events_->forget(*this); }

  /// A completion with junk in every field but those that are always defined.
  static ibv_wc poisoned(std::uint64_t id, ibv_wc_status status, std::uint32_t pair) noexcept;

  /// One more than the depth overruns the queue, and every poll fails from then on.
  void push(const ibv_wc& completion, slot_release release);
  int poll(std::span<ibv_wc> into) noexcept;
  void arm() noexcept { armed_ = true; }

  /// The work queue behind `freed` is going. Its completions stay.
  void forget(const std::uint32_t* freed) noexcept;

 private:
  struct entry {
    ibv_wc completion;
    slot_release release;
  };

  entry& at(std::size_t position) noexcept {
    return ring_[(head_ + position) & (ring_.size() - 1)];
  }

  std::shared_ptr<completion_channel> events_;
  /// Grows as needed, since room that is reserved is mostly never used.
  std::vector<entry> ring_;
  std::size_t head_ = 0;
  std::size_t size_ = 0;
  bool armed_ = false;
  bool overrun_ = false;
};

}  // namespace adverb::detail::builtin
