#include <adverb/net/channel.hpp>
#include <adverb/runtime/internal/out_of_memory.hpp>

#include "channel/grant/grant_state.hpp"
#include "channel_state.hpp"

namespace adverb {

task<result<void>> channel::close() {
  return detail::or_out_of_memory("close a channel",
                                  [&] { return detail::channel_state::close(state_.share()); });
}

result<grant> channel::expose(registered_slice memory, access allowed) {
  return detail::or_out_of_memory("expose memory", [&] {
    return detail::grant_state::create(state_->grants(), {memory, allowed});
  });
}

task<result<grant>> channel::expose_async(lent_memory memory) {
  return detail::make_grant(state_->grants(), memory, detail::grant_user::program);
}

task<result<void>> channel::release(remote_slice granted) {
  return detail::or_out_of_memory("release a grant", [&] {
    return detail::channel_state::release(state_.share(), granted.key());
  });
}

void channel::abort() noexcept { state_->abort(); }
result<void> channel::status() const { return state_->status(); }
std::uint64_t channel::max_message_bytes() const noexcept { return state_->writer().limit(); }
queue_pair& channel::connection() const noexcept { return state_->connection(); }

}  // namespace adverb
