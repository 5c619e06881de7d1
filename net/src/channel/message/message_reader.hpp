#pragma once

#include <adverb/net/detail/channel_operations.hpp>
#include <adverb/runtime/detail/intrusive_list.hpp>
#include <adverb/runtime/detail/timer.hpp>
#include <adverb/verbs/internal/memory_user.hpp>

#include <cstdint>
#include <optional>
#include <span>

#include "assembly.hpp"
#include "channel/link/packet_inbox.hpp"
#include "channel/link/packet_outbox.hpp"

namespace adverb::detail {

/// Turns records into messages, but only while a receive waits. So what the program does not ask
/// for stays in the inbox, and holds the peer back.
class message_reader final : memory_user {
 public:
  /// `on_fault` must end the channel, and with it this reader. `abort_channel` must do so at once.
  message_reader(const protocol_port& port, packet_inbox& inbox, packet_outbox& outbox,
                 std::uint64_t max_message_bytes, duration grace_period,
                 callback<const error&> on_fault, callback<const error&> abort_channel) noexcept
      : port_(port),
        inbox_(inbox),
        outbox_(outbox),
        limit_(max_message_bytes),
        grace_period_(grace_period),
        on_fault_(on_fault),
        abort_channel_(abort_channel) {}

  /// Whether the device is filling a receiver's memory.
  [[nodiscard]] bool pulling() const noexcept { return pull_.in_flight(); }

  /// Says whether `receive` has ended already.
  bool start(pending_receive& receive, bool stopped) noexcept;
  void stop(pending_receive& receive) noexcept;
  /// Serves the receives that wait, as far as records have come.
  void resume() noexcept;

  void on_offer(remote_slice offer) noexcept;
  void on_withdrawal() noexcept;

  /// While it is on, a receive does not wait for a message that has not begun to arrive.
  void drain(bool on) noexcept;
  /// Once the records that have arrived are used up, receives fail with the first reason given.
  void end(const error& reason) noexcept;
  /// They fail with this reason from now on.
  void abandon(const error& reason) noexcept;
  /// `end`, for when the connection has ended, and so no receive can wait any more.
  void on_disconnected(const error& reason) noexcept;

 private:
  void list_regions(std::vector<region_name>& names) override;
  void on_region_destroyed() noexcept override;

  /// These say whether `receive` has its outcome.
  bool serve_at_once(pending_receive& receive) noexcept;
  bool serve(pending_receive& receive) noexcept;
  bool serve_from_nothing(pending_receive& receive) noexcept;
  bool take_record(pending_receive& receive, std::span<const std::byte> records) noexcept;
  void deliver_whole(pending_receive& receive, std::span<const std::byte> body) noexcept;
  void deliver_assembly(pending_receive& receive) noexcept;
  bool copy_out(pending_receive& receive, std::span<const std::byte> bytes) noexcept;

  [[gnu::noinline]] void begin_assembly(pending_receive& receive,
                                        std::span<const std::byte> body) noexcept;
  void pull_next(pending_receive& receive) noexcept;
  void on_pulled() noexcept;
  void on_grace_over() noexcept;
  void answer(packet_flag verdict) noexcept;

  [[gnu::cold, gnu::noinline]] void fail_as_too_short(pending_receive& receive,
                                                      std::size_t needed) const noexcept;
  [[gnu::cold, gnu::noinline]] void fail(pending_receive& receive,
                                         const error& reason) const noexcept;
  [[gnu::cold, gnu::noinline]] void violate(const char* rule) const noexcept;
  void run_out_of_memory() const noexcept;

  const protocol_port& port_;
  packet_inbox& inbox_;
  packet_outbox& outbox_;
  std::uint64_t limit_;
  duration grace_period_;
  callback<const error&> on_fault_;
  callback<const error&> abort_channel_;
  intrusive_list<pending_receive> waiting_;
  std::optional<assembly> assembly_;
  /// On iWARP a READ can outlast its source's owner, so pulled bytes count only once it confirms.
  bool unconfirmed_ = false;
  std::optional<remote_slice> offer_;  ///< Until it is answered.
  bool withdrawn_ = false;
  bool draining_ = false;
  std::optional<error> ended_;
  timer grace_timer_{callback<>::to<&message_reader::on_grace_over>(this)};
  standing_request<send_entry> pull_{callback<>::to<&message_reader::on_pulled>(this)};
};

}  // namespace adverb::detail
