#pragma once

#include <cstdint>

#include "channel/link/packet_outbox.hpp"

namespace adverb::detail {

/// The orderly close. An end sends `closing` after its last record and its earlier READs and
/// WRITEs. The other answers with its own and `close_seen`, and each disconnects once it has had
/// both, and its own have gone out.
///
///     open -> draining -> closing -> answered -> confirmed
///       |        |                      ^
///       +--------+-----> answering -----+
class close_handshake {
 public:
  enum class stage : std::uint8_t {
    open,
    draining,   ///< This end wants to close, and waits for its sends and transfers.
    closing,    ///< It has sent `closing`.
    answering,  ///< The peer closes, and this end waits for its transfers.
    answered,   ///< It has sent `closing` and `close_seen`.
    confirmed,  ///< It has had `close_seen`.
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

  /// For `draining` and `answering`, once what they wait for is done.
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
