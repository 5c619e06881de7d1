#pragma once

#include <adverb/net/channel.hpp>
#include <adverb/runtime/detail/counted.hpp>
#include <adverb/runtime/internal/shutdown_hook.hpp>
#include <adverb/runtime/task.hpp>
#include <adverb/verbs/internal/endpoint.hpp>
#include <adverb/verbs/internal/protocol_port.hpp>
#include <adverb/verbs/queue_pair.hpp>

#include <cstdint>
#include <memory>
#include <optional>

#include "channel/grant/grant_book.hpp"
#include "channel/link/channel_wire.hpp"
#include "channel/link/credit_ledger.hpp"
#include "channel/link/departure.hpp"
#include "channel/link/liveness.hpp"
#include "channel/link/packet_inbox.hpp"
#include "channel/link/packet_memory.hpp"
#include "channel/link/packet_outbox.hpp"
#include "channel/link/progress_meter.hpp"
#include "channel/message/message_reader.hpp"
#include "channel/message/message_writer.hpp"
#include "channel/message/record_input.hpp"
#include "channel/transfer/transfer_pacer.hpp"
#include "close_handshake.hpp"

namespace adverb::detail {

/// A channel's life: it joins the parts up, and decides how it all ends.
class channel_state final : public channel_base, packet_observer {
 public:
  /// Takes a queue pair that is not yet connected.
  static result<counted_ptr<channel_state>> create(queue_pair unconnected,
                                                   const channel_greeting& own,
                                                   std::uint64_t buffer_bytes);
  static channel_state& of(const channel& handle) noexcept { return *handle.state_.share(); }
  static task<result<void>> release(counted_ptr<channel_state> self, std::uint32_t key);
  static task<result<void>> close(counted_ptr<channel_state> self);

  channel_state(queue_pair unconnected, const channel_greeting& own,
                std::uint64_t buffer_bytes) noexcept;
  ~channel_state() override { abort(); }

  /// At first it has the features that this end offers, and later those that both have.
  [[nodiscard]] const channel_greeting& greeting() const noexcept { return own_; }
  void keep_features_of(const channel_greeting& peer) noexcept { own_.features &= peer.features; }
  /// Registers the buffers that those features call for, unless it has them.
  task<result<void>> allocate_buffers();
  /// Posts the receives. The end that accepts calls it before it establishes the connection.
  void start(const channel_greeting& peer, role side);

  /// For a protocol whose messages are independent of each other. If the peer calls this too,
  /// messages of more than 16 KiB can be overtaken.
  void let_messages_overtake() noexcept;
  /// For one whose one-sided operations are independent too, unless they have the same remote key.
  /// No message then waits for a WRITE that is under way.
  void let_transfers_take_turns() noexcept;

  /// Counts its large messages against a server's budget.
  void join(std::shared_ptr<memory_budget> budget) noexcept;
  /// Logs a failure of this connection, and of a server's shortages only the first.
  void report(const error& failure) const noexcept;

  void abort(const error& reason = errc::closed) noexcept;
  /// Ends the connection soon.
  void on_fault(const error& reason) noexcept;
  /// The same, because the peer broke `rule`.
  void on_violation(const char* rule) noexcept override;
  void on_handle_gone() noexcept override;
  result<void> status() const;

  /// The bytes that are still to move, of the messages and transfers that are under way.
  [[nodiscard]] std::uint64_t backlog() noexcept {
    return writer_.backlog() + reader_.backlog() + pacer_.backlog();
  }

  void on_server_stopping() noexcept {
    is_server_stopping_ = true;
    reader_.drain(true);
  }
  [[nodiscard]] bool is_server_stopping() const noexcept { return is_server_stopping_; }
  /// Whether nothing that is sent from now on can reach the peer.
  [[nodiscard]] bool is_ending() const noexcept { return ended_ || close_.peer_is_closing(); }
  [[nodiscard]] memory_account& account() noexcept { return account_; }
  [[nodiscard]] bool has_handle() const noexcept { return has_handle_; }
  [[nodiscard]] queue_pair& connection() noexcept { return connection_; }
  [[nodiscard]] duration grace_period() const noexcept { return grace_period_; }
  [[nodiscard]] duration handshake_timeout() const noexcept { return handshake_timeout_; }
  [[nodiscard]] const connection_memory& memory() const noexcept { return memory_; }
  [[nodiscard]] grant_book& grants() noexcept { return grants_; }
  [[nodiscard]] message_writer& writer() noexcept { return writer_; }
  [[nodiscard]] message_reader& reader() noexcept { return reader_; }
  [[nodiscard]] transfer_pacer& pacer() noexcept { return pacer_; }
  [[nodiscard]] progress_meter& meter() noexcept { return meter_; }

 private:
  template <auto Method, class... Args>
  callback<Args...> call() noexcept {
    return callback<Args...>::template to<Method>(this);
  }

  [[nodiscard]] lane_provider* find_lane_provider() const noexcept;
  void open_output() noexcept;

  void on_flags(const packet_header& header,
                std::span<const std::byte> attachment) noexcept override;
  void on_first_packet() noexcept override;
  [[nodiscard]] bool is_receiving() const noexcept override { return reader_.is_receiving(); }
  void on_room() noexcept;
  void review_transfers() noexcept { pacer_.review(); }
  void review_memory() noexcept;
  void add_counters(connection_counters& total) const noexcept;

  void begin_close() noexcept;
  void on_peer_closing() noexcept;
  void advance_close() noexcept;
  void close_with_reactor() noexcept;
  void on_departure_stalled() noexcept;
  void let_go() noexcept;
  void stop_receiving(const error& reason) noexcept;
  void on_silence() noexcept;
  void on_ended() noexcept;

  queue_pair connection_;
  protocol_port port_{connection_, call<&channel_state::on_ended>(),
                      call<&channel_state::add_counters, connection_counters&>()};
  channel_greeting own_;
  duration grace_period_;
  duration handshake_timeout_;
  callback<const error&> abort_ = call<&channel_state::abort, const error&>();

  connection_memory memory_{connection_.domain(), connection_.device()};
  packet_memory buffers_;
  credit_ledger credits_;
  packet_outbox outbox_{port_, credits_, buffers_, call<&channel_state::on_room>(),
                        callback<packet_header&>::to<&packet_inbox::post_emptied>(&inbox_)};
  packet_inbox inbox_{port_, credits_, buffers_, outbox_, *this};
  std::unique_ptr<packet_lane> lane_;
  progress_meter meter_{port_, inbox_, outbox_, gate.bytes_moved};
  liveness liveness_{outbox_, meter_, call<&channel_state::on_silence>()};

  transfer_pacer pacer_;
  record_input input_{inbox_, std::size_t{own_.packets} * own_.packet_bytes};
  message_writer writer_{port_,  outbox_,       pacer_.writes(),
                         meter_, grace_period_, call<&channel_state::advance_close>(),
                         abort_};
  memory_account account_{callback<>::to<&message_reader::resume>(&reader_),
                          call<&channel_state::review_memory>()};
  message_reader reader_{input_,
                         outbox_,
                         pacer_,
                         account_,
                         meter_,
                         grace_period_,
                         own_.max_message_bytes,
                         {callback<>::to<&message_writer::on_peer_allows_overtaking>(&writer_),
                          call<&channel_state::on_fault, const error&>(), abort_}};
  grant_book grants_{*this,  connection_,        port_,         memory_, outbox_,
                     meter_, pacer_.transfers(), grace_period_, abort_};

  close_handshake close_{outbox_};
  std::uint64_t transfers_before_close_ = 0;
  bool has_handle_ = true;
  bool ended_ = false;
  bool is_server_stopping_ = false;
  std::optional<error> fault_;
  /// While other peers wait for memory that it holds.
  std::optional<duration> stalled_for_;
  std::uint64_t progress_at_review_ = 0;

  /// Itself, while it closes without a handle.
  counted_ptr<channel_state> until_closed_;
  deferred let_go_{call<&channel_state::let_go>()};
  closing_hook on_reactor_closing_{call<&channel_state::close_with_reactor>()};
  std::optional<departure> departure_;
};

}  // namespace adverb::detail
