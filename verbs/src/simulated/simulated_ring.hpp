#pragma once

#include <adverb/runtime/detail/intrusive_list.hpp>
#include <adverb/verbs/internal/simulated_device.hpp>

#include <memory>
#include <span>
#include <vector>

#include "builtin/completion_ring.hpp"

namespace adverb::detail::builtin {

/// A completion queue that hardware fills behind the program's back. A completion becomes visible
/// at a moment that the seed chooses, which may lie between a poll and the arming.
class simulated_ring final : public completion_ring, public list_node {
 public:
  simulated_ring(std::shared_ptr<completion_channel> events, std::uint32_t depth, void* identity,
                 std::shared_ptr<device_quirks> quirks)
      : completion_ring(std::move(events), depth, identity), quirks_(std::move(quirks)) {}

  [[nodiscard]] device_quirks& quirks() const noexcept { return *quirks_; }

  int poll_visible(std::span<ibv_wc> into) noexcept;
  void request_event() noexcept;
  /// For when the reactor sleeps.
  void work_alone() noexcept;
  void push_failed(std::uint64_t id, ibv_wc_status status, std::uint32_t pair,
                   slot_release release) override;
  void publish() noexcept override;
  void disown(const std::uint32_t* freed) noexcept override;

 private:
  std::shared_ptr<device_quirks> quirks_;
  std::size_t visible_ = 0;
  bool wants_event_ = false;
  bool wants_event_at_next_poll_ = false;
  bool raised_ = false;             ///< Since the last arming.
  std::vector<ibv_wc> stragglers_;  ///< Of queue pairs that are gone.
};

}  // namespace adverb::detail::builtin
