#include "served_stream.hpp"

#include <adverb/runtime/internal/rare_state.hpp>
#include <adverb/runtime/stop.hpp>

namespace adverb::detail {

task<result<message>> served_stream::run(const rpc_server::stream_handler& handler,
                                         rpc_context& context) {
  rpc_stream stream{counted_ptr<stream_state>{this}};
  task<result<void>> handling = handler(context, stream);
  result<void> outcome = co_await handling;

  // A handler that leaves its loop at a stop, and returns success, has not sent everything.
  const bool stopped = co_await stop_requested{};
  if (outcome && stopped && !is_finishing()) {
    note_rare_state("stopped stream handler returned success");
    outcome = error{errc::cancelled}.with_cause("the handler was stopped");
  }
  const result<void> flushed = co_await flush();
  if (!flushed && (outcome || outcome == errc::cancelled)) {
    outcome = handler_stop_.expired() ? error{errc::cancelled} : flushed.error();
  }
  conclude(error{errc::closed});
  if (!outcome) co_return outcome.error();
  co_return message{};
}

}  // namespace adverb::detail
