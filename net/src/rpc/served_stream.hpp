#pragma once

#include <adverb/net/rpc_server.hpp>

#include "stream_state.hpp"

namespace adverb::detail {

/// A stream at its server. Its `served_call` ends it, at the latest when the handler has returned.
class served_stream final : public stream_state {
 public:
  /// `handler_stop` must last until the stream has ended.
  served_stream(channel& peer, std::uint32_t id, std::uint64_t window_limit,
                stop_boundary& handler_stop)
      : stream_state(peer, role::accepting, id, window_limit),
        handler_stop_(handler_stop),
        for_batch_(channel_budget{peer}.charge(stream_outbox::batch_bytes)) {}

  /// Runs the handler, and gives the call's answer once the stream's messages are ahead of that.
  task<result<message>> run(const rpc_server::stream_handler& handler, rpc_context& context);

 private:
  void on_abort(const error& /*reason*/) noexcept override { handler_stop_.request_stop(); }
  void on_ended() noexcept override { for_batch_ = {}; }

  stop_boundary& handler_stop_;
  memory_charge for_batch_;
};

}  // namespace adverb::detail
