#pragma once

#include <utility>

#include "builtin/requester.hpp"

namespace adverb::detail::builtin {

/// A send queue that behaves as Soft-iWARP's does. A SEND or WRITE completes once the link has it,
/// even ahead of a READ, and the target of a READ must be writable by the peer.
class iwarp_requester final : public requester {
 public:
  iwarp_requester(connection_context& context, const ibv_qp_cap& capacity)
      : requester(context, capacity, IBV_ACCESS_REMOTE_WRITE) {}

  int post(const ibv_send_wr& request) override {
    // It frees its slots without waiting for a poll.
    if (queue_.full()) queue_.freed = queue_.completed;
    return requester::post(request);
  }

  /// iWARP has no acknowledgements of its own.
  void on_counters(link_counters /*counters*/) noexcept override {}

  void on_nak(const frame_header& header) noexcept override {
    if (is_outstanding(header.immediate)) return requester::on_nak(header);
    context_.fail(
        error{errc::disconnected}.with_cause("the peer refused a request that had completed"));
  }

 protected:
  void on_frame_taken() noexcept override {
    requester::on_frame_taken();
    work& taken = queue_[sent_ - 1];
    acknowledged_ = sent_;
    if (!taken.unanswered && std::exchange(taken.signalled, false)) report(taken);
    complete_in_order();
  }
};

}  // namespace adverb::detail::builtin
