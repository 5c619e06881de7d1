#pragma once

#include <adverb/runtime/detail/counted.hpp>
#include <adverb/runtime/internal/descriptors.hpp>
#include <adverb/runtime/internal/fork.hpp>
#include <adverb/runtime/internal/watch.hpp>
#include <adverb/verbs/internal/byte_link.hpp>
#include <adverb/verbs/internal/endpoint.hpp>

#include <cstdint>
#include <optional>
#include <utility>

#include "lane.hpp"
#include "ring_poller.hpp"
#include "rings.hpp"
#include "shared_file.hpp"
#include "transport/quiet_timer.hpp"

namespace adverb::detail::shm {

/// Bytes through two rings in shared memory. The socket beside them carries no data: a byte on it
/// wakes an end that sleeps, and the kernel closes it when the peer dies.
///
/// It is awake while its poller looks at it, and so is the lane that a channel may have opened.
class ring_link final : public byte_link, public lane_provider {
 public:
  /// `lane_memory` may be null.
  ring_link(file_descriptor socket, shared_mapping<rings> memory,
            shared_mapping<lane_layout> lane_memory, role side) noexcept;
  ring_link(ring_link&&) = delete;
  ~ring_link() override;

  /// For one that was made without, before all else.
  void set_socket(file_descriptor socket) noexcept { socket_ = std::move(socket); }

  void start(callback<> on_ready) override;
  void stop() noexcept override;
  [[nodiscard]] bool hung_up() const noexcept override { return has_hung_up(socket_); }
  [[nodiscard]] bool has_input() const noexcept override { return in_.written.load() != taken_; }
  result<std::size_t> read(std::span<iovec> into) override;
  [[nodiscard]] bool drained() const noexcept override {
    return taken_ == peer_written_ && !hung_up_;
  }
  result<std::size_t> write(std::span<iovec> from) override;

  [[nodiscard]] bool has_lane() const noexcept override { return lane_memory_ != nullptr; }
  std::unique_ptr<packet_lane> open_lane(std::uint32_t bytes,
                                         const packet_lane::handlers& handlers) override;

  // For its lane.
  void on_lane_written() noexcept;
  void on_lane_released() noexcept;
  void forget_lane() noexcept { lane_ = nullptr; }

  // For its poller.
  [[nodiscard]] bool lane_has_news() const noexcept {
    return lane_ != nullptr && lane_->has_news();
  }
  [[gnu::always_inline]] void report_lane() noexcept {
    active_ = true;
    lane_->report();
  }

  /// Whether the peer has written, or has made room that is waited for, since this end last looked.
  [[nodiscard]] bool has_news() const noexcept {
    // The next bytes then cross from the peer's cache together with the news of them.
    for (std::size_t ahead = 0; ahead <= 128; ahead += 64) __builtin_prefetch(next_bytes_ + ahead);
    return in_.written.load() != peer_written_ || (blocked_ && out_.taken.load() != peer_taken_);
  }

  void report() noexcept;
  [[nodiscard]] bool take_activity() noexcept { return std::exchange(active_, false); }
  /// Says whether it did, which it doesn't if there is news.
  [[nodiscard]] bool try_to_sleep() noexcept;

 private:
  void wake_self() noexcept;
  void wake_peer_if(std::atomic<std::uint32_t>& sleeps) const noexcept;
  [[gnu::noinline]] void knock() const noexcept;
  [[gnu::noinline]] void rejoin_poller() noexcept;
  void on_socket(poll_events events) noexcept;
  void free_idle_pages() noexcept;
  [[gnu::cold]] error why_ended() const;
  void leave_to_parent() noexcept;

  file_descriptor socket_;
  shared_mapping<rings> memory_;
  shared_mapping<lane_layout> lane_memory_;  ///< Until the lane is opened.
  lane* lane_ = nullptr;
  role side_;
  ring_control& in_;
  ring_control& out_;
  std::span<std::byte, ring_bytes> in_data_;
  std::span<std::byte, ring_bytes> out_data_;
  /// At `taken_`, or a little before that near the end of the ring.
  const std::byte* next_bytes_ = in_data_.data();
  std::uint64_t taken_ = 0;
  std::uint64_t told_taken_ = 0;
  std::uint64_t written_ = 0;
  std::uint64_t peer_written_ = 0;
  std::uint64_t peer_taken_ = 0;
  std::uint64_t written_when_freed_ = 0;
  bool blocked_ = false;
  bool awake_ = false;
  bool active_ = false;
  bool hung_up_ = false;
  bool watch_refused_ = false;
  std::optional<callback<>> on_ready_;
  counted_ptr<ring_poller> poller_;
  quiet_timer quiet_{written_, callback<>::to<&ring_link::free_idle_pages>(this)};
  watch watch_{callback<poll_events>::to<&ring_link::on_socket>(this)};
  fork_hook on_fork_{callback<>::to<&ring_link::leave_to_parent>(this)};
};

}  // namespace adverb::detail::shm
