#include <adverb/net/rpc_stream.hpp>
#include <adverb/runtime/internal/out_of_memory.hpp>

#include "stream_state.hpp"

namespace adverb {

void rpc_stream::finish() noexcept { state_->finish(); }

void rpc_stream::abort(const error& reason) noexcept {
  // It may be another call's error, whose `not_executed` says nothing of this stream.
  state_->abort(reason.with_attachment(std::any{}));
}

task<result<void>> rpc_stream::close() {
  return detail::or_out_of_memory("close a stream",
                                  [&] { return detail::stream_state::close(state_.share()); });
}

namespace detail {

bool stream_send::try_send() const noexcept {
  if (parts_.empty()) return owner_->try_send({&bytes_, 1}, bytes_.size());
  return owner_->try_send(parts_, size_of(parts_));
}

task<result<void>> stream_send::send_in_turn() const noexcept try {
  return stream_state::send_in_turn(owner_, bytes_, parts_);
} catch (const std::bad_alloc&) {
  owner_->abort(out_of_memory());
  return task<result<void>>{no_frame{}};
}

bool stream_receive::try_receive() noexcept try {
  stream_inbox& inbox = owner_->inbox();
  if (inbox.empty()) return false;
  received_ = inbox.take();
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

task<result<message>> stream_receive::await_message() const noexcept {
  return or_out_of_memory("receive on a stream",
                          [this] { return stream_state::await_message(owner_); });
}

}  // namespace detail
}  // namespace adverb
