#pragma once

#include <adverb/net/channel.hpp>
#include <adverb/runtime/detail/counted.hpp>
#include <adverb/runtime/task.hpp>
#include <adverb/verbs/buffer_pool.hpp>
#include <adverb/verbs/internal/endpoint.hpp>
#include <adverb/verbs/internal/protocol_port.hpp>
#include <adverb/verbs/queue_pair.hpp>

#include <optional>

#include "channel/grant/grant_book.hpp"
#include "channel/link/channel_wire.hpp"
#include "channel/link/credit_ledger.hpp"
#include "channel/link/liveness.hpp"
#include "channel/link/packet_inbox.hpp"
#include "channel/link/packet_outbox.hpp"
#include "channel/message/message_reader.hpp"
#include "channel/message/message_writer.hpp"

namespace adverb::detail {

/// A channel's life: it joins the parts up, and decides how it all ends.
///
/// To close in order, an end sends `closing` after its last record. The other answers with its own
/// and `close_seen`, and each disconnects once it has had both and its own have gone out.
class channel_state final : public counted, packet_observer {
 public:
  /// Posts the receives on a queue pair that is not yet connected.
  static result<counted_ptr<channel_state>> create(queue_pair unconnected,
                                                   const channel_greeting& own,
                                                   const queue_pair_options& options);
  static channel_state& of(const channel& handle) noexcept { return *handle.state_.share(); }
  static task<result<void>> release(counted_ptr<channel_state> self, std::uint32_t key);
  static task<result<void>> close(counted_ptr<channel_state> self);

  channel_state(queue_pair unconnected, buffer_pool buffers, const channel_greeting& own,
                const queue_pair_options& options) noexcept;
  ~channel_state() override { abort(); }

  void start(const channel_greeting& peer, role side);
  void abort(const error& reason = errc::closed) noexcept;
  /// Ends the connection soon, because the peer broke `rule`.
  void on_violation(const char* rule) noexcept override;
  void on_handle_gone() noexcept override;
  result<void> status() const;

  [[nodiscard]] bool has_handle() const noexcept { return has_handle_; }
  [[nodiscard]] queue_pair& connection() noexcept { return connection_; }
  [[nodiscard]] duration grace_period() const noexcept { return grace_period_; }
  [[nodiscard]] duration handshake_timeout() const noexcept { return handshake_timeout_; }
  [[nodiscard]] grant_book& grants() noexcept { return grants_; }
  [[nodiscard]] message_writer& writer() noexcept { return writer_; }
  [[nodiscard]] message_reader& reader() noexcept { return reader_; }

 private:
  static task<void> linger(counted_ptr<channel_state> self);

  void on_packet(const packet_header& header, std::optional<remote_slice> offer) noexcept override;
  void on_release(std::span<const std::byte> keys) noexcept override { grants_.on_release(keys); }
  void on_flags(const packet_header& header, std::optional<remote_slice> offer) noexcept;
  void on_peer_closing() noexcept;
  void on_fault(const error& reason) noexcept;
  void on_silence() noexcept;
  void on_room() noexcept;
  void send_closing() noexcept;
  void on_ended() noexcept;

  queue_pair connection_;
  protocol_port port_{connection_, callback<>::to<&channel_state::on_ended>(this)};
  buffer_pool buffers_;
  channel_greeting own_;
  channel_greeting peer_;
  duration grace_period_;
  duration handshake_timeout_;
  credit_ledger credits_;
  packet_outbox outbox_{port_, credits_, buffers_, callback<>::to<&channel_state::on_room>(this)};
  packet_inbox inbox_{port_, credits_, buffers_, outbox_, *this};
  callback<const error&> abort_ = callback<const error&>::to<&channel_state::abort>(this);
  message_writer writer_{port_, outbox_, grace_period_,
                         callback<>::to<&channel_state::send_closing>(this), abort_};
  message_reader reader_{port_,         inbox_,
                         outbox_,       own_.max_message_bytes,
                         grace_period_, callback<const error&>::to<&channel_state::on_fault>(this),
                         abort_};
  grant_book grants_{connection_, outbox_, grace_period_, abort_};
  liveness liveness_{outbox_, callback<>::to<&channel_state::on_silence>(this)};

  bool has_handle_ = true;
  bool awaiting_first_packet_ = false;
  bool sent_closing_ = false;
  bool peer_closing_ = false;
  bool close_confirmed_ = false;
  bool ended_ = false;
  std::optional<error> fault_;
};

}  // namespace adverb::detail
