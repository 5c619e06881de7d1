#pragma once

#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/internal/rare_state.hpp>

#include <memory>
#include <optional>

#include "channel/link/packet_outbox.hpp"
#include "channel/transfer/transfer_pacer.hpp"

namespace adverb::detail {

/// The receiving side of an offer, which is a zero-copy send. It holds the peer's offer until this
/// end answers it, by READing ("pulling") the message or by declining.
class offer_reader : pinned {
 public:
  /// `on_pulled` is called when a pull ends, with true if the whole message was read. The offer has
  /// been answered by then.
  offer_reader(packet_outbox& outbox, transfer_pacer& pacer, callback<bool> on_pulled) noexcept
      : outbox_(outbox), pacer_(pacer), on_pulled_(on_pulled) {}

  [[nodiscard]] const std::optional<remote_slice>& offer() const noexcept { return offer_; }
  /// Whether the device may be writing to a receive's memory.
  [[nodiscard]] bool pulling() const noexcept { return pull_ != nullptr; }

  void on_offer(remote_slice offer) noexcept { offer_ = offer; }

  void on_withdrawal() noexcept {
    if (!offer_) return;
    note_rare_state(pulling() ? "offer withdrawn during READ" : "offer withdrawn before READ");
    pulling() ? stop() : decline();
  }

  /// Declines the offer. The sender then copies the message into packets, and those are not lost if
  /// a receive times out.
  void decline() noexcept { answer(packet_flag::declined); }

  /// Starts to READ the message. `into` must have the length of the offer. Returns false if an
  /// allocation fails.
  [[nodiscard]] bool try_pull(registered_slice into) noexcept try {
    pull_ = std::make_unique<pull_job>(transfer{into, *offer_},
                                       callback<>::to<&offer_reader::on_end>(this));
    note_rare_state("offer READ");
    pacer_.start(pull_->job);
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }

  /// Posts no more READs. It may call `on_pulled` before it returns.
  void stop() noexcept { pacer_.stop(pull_->job); }

 private:
  struct pull_job : pooled_frame {
    pull_job(const transfer& whole, callback<> on_end) noexcept
        : part(whole), job(transfer_job::form::list, opcode::read, {&part, 1}, on_end) {}

    transfer part;
    transfer_job job;
  };

  void on_end() noexcept {
    const bool complete = !std::exchange(pull_, {})->job.cursor.failure();
    if (!complete) note_rare_state("offer declined between READs");
    answer(complete ? packet_flag::taken : packet_flag::declined);
    on_pulled_(complete);
  }

  void answer(packet_flag verdict) noexcept {
    offer_.reset();
    outbox_.signal(verdict);
  }

  packet_outbox& outbox_;
  transfer_pacer& pacer_;
  callback<bool> on_pulled_;
  std::optional<remote_slice> offer_;
  std::unique_ptr<pull_job> pull_;
};

}  // namespace adverb::detail
