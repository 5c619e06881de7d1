#pragma once

#include <cstdint>

#include "channel/link/packet_outbox.hpp"

namespace adverb::detail {

/// The state machine of a channel's graceful close. An end sends the flag `closing` after its last
/// record, and after its earlier READs and WRITEs have completed. The peer answers with its own
/// `closing` and with `close_seen`. Each end disconnects once it has received both flags, and has
/// finished sending its own.
///
///     open -> draining -> closing -> answered -> confirmed
///       |        |                      ^
///       +--------+-----> answering -----+
class close_handshake {
 public:
  enum class stage : std::uint8_t {
    open,
    draining,   ///< This end is closing, and waits for its sends and one-sided operations.
    closing,    ///< This end has sent `closing`.
    answering,  ///< The peer is closing, and this end waits for its one-sided operations.
    answered,   ///< This end has sent `closing` and `close_seen`.
    confirmed,  ///< This end has received `close_seen`.
  };

  explicit close_handshake(packet_outbox& outbox) noexcept : outbox_(outbox) {}

  [[nodiscard]] stage current() const noexcept { return stage_; }
  [[nodiscard]] bool peer_is_closing() const noexcept { return stage_ >= stage::answering; }

  void on_close() noexcept {
    if (stage_ == stage::open) stage_ = stage::draining;
  }

  void on_peer_closing() noexcept {
    if (stage_ < stage::closing) stage_ = stage::answering;
    if (stage_ == stage::closing) answer();
  }

  /// Call this in `draining` or `answering`, when the awaited operations have completed.
  void on_drained() noexcept {
    outbox_.signal(packet_flag::closing);
    if (stage_ == stage::answering) return answer();
    stage_ = stage::closing;
  }

  void on_close_seen() noexcept {
    if (stage_ == stage::answered) stage_ = stage::confirmed;
  }

 private:
  void answer() noexcept {
    outbox_.signal(packet_flag::close_seen);
    stage_ = stage::answered;
  }

  packet_outbox& outbox_;
  stage stage_ = stage::open;
};

}  // namespace adverb::detail
