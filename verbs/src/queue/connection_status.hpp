#pragma once

#include <adverb/runtime/detail/callback.hpp>
#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/event.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/verbs/internal/endpoint.hpp>
#include <adverb/verbs/work_completion.hpp>

#include <cstdint>
#include <optional>

namespace adverb::detail {

enum class connection_phase : std::uint8_t { unconnected, establishing, connected, failing, ended };

/// Whom a connection is with, how far its life has come, and why it ends. Every part of a queue
/// pair reports here, and so needs to know no other.
class connection_status : pinned {
 public:
  /// `on_change` follows each change of phase. `tear_down` must end the connection.
  connection_status(connection_info info, callback<> on_change, callback<const error&> tear_down)
      : info_(std::move(info)), on_change_(on_change), tear_down_(tear_down) {}

  /// As `queue_pair::id`.
  [[nodiscard]] std::uint64_t id() const noexcept { return id_; }
  [[nodiscard]] const connection_info& info() const noexcept { return info_; }
  [[nodiscard]] connection_phase phase() const noexcept { return phase_; }
  [[nodiscard]] bool is_ending() const noexcept { return phase_ >= connection_phase::failing; }
  [[nodiscard]] bool was_connected() const noexcept { return was_connected_; }
  /// Work requests that were refused, or failed but for a flush.
  [[nodiscard]] std::uint64_t errors() const noexcept { return errors_; }
  void count_error() noexcept { ++errors_; }

  void name_peer(std::string address) noexcept { info_.peer_address = std::move(address); }
  void begin_handshake() noexcept { advance_to(connection_phase::establishing); }
  /// Takes what the handshake has added to `agreed`.
  void finish_handshake(connection_info& agreed) noexcept;

  /// The first reason stands.
  void set_reason(const error& reason) noexcept {
    if (!reason_) reason_ = reason;
  }
  /// Notes the reason, and has the teardown follow from a safe place.
  void fail(const error& reason) noexcept;
  [[gnu::cold]] void fail_by_cqe(completion_status status, opcode kind) noexcept;
  /// Tears the connection down now. Not to be called while CQEs are being delivered.
  void abort(const error& reason) const noexcept { tear_down_(reason); }
  /// For the teardown itself.
  void set_ended(const error& reason) noexcept;
  /// The same, once every request has had its outcome.
  void announce_end() noexcept;

  [[nodiscard]] auto until_connected_or_ended() noexcept { return settled_.wait(); }
  [[nodiscard]] auto until_ended() noexcept { return ended_.wait(); }

  /// Success until the connection begins to end.
  result<void> health() const;
  /// Why an operation that did no wrong fails, now that the connection is ending.
  error loss() const;
  /// `failure`, as that of an operation on this connection.
  error with_context(const error& failure, literal operation) const;

 private:
  static std::uint64_t new_id() noexcept;
  void advance_to(connection_phase next) noexcept;

  connection_info info_;
  callback<> on_change_;
  callback<const error&> tear_down_;
  connection_phase phase_ = connection_phase::unconnected;
  bool was_connected_ = false;
  bool flushed_ = false;
  /// A flush says only that something went wrong, so it leaves this empty for the real reason.
  std::optional<error> reason_;
  std::uint64_t errors_ = 0;
  std::uint64_t id_ = new_id();
  event settled_;
  event ended_;
};

}  // namespace adverb::detail
