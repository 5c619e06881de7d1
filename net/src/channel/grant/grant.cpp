#include <adverb/runtime/internal/out_of_memory.hpp>
#include <adverb/runtime/internal/rare_state.hpp>

#include "grant_state.hpp"

namespace adverb {

remote_slice grant::remote() const noexcept { return state_->remote(); }

task<result<void>> grant::revoke() try {
  return detail::grant_state::revoke(state_.share());
} catch (const std::bad_alloc&) {
  state_->revoke_now();
  return task<result<void>>{detail::no_frame{}};
}

namespace detail {

result<grant> grant_state::create(counted& channel, grant_book& book, registered_slice memory,
                                  access allowed) {
  auto state = make_counted<grant_state>(channel, book, origin_of(memory).cell);
  if (memory.size() == 0) {
    state->mark_released();
    return grant{std::move(state)};
  }
  const queue_pair& connection = book.connection();
  result<region> key = register_for_peer(connection.domain(), memory.bytes(), allowed);
  if (!key) return key.error();
  const result<remote_slice> remote = connection.describe(*key);
  if (!remote) return remote.error();

  state->key_ = std::move(*key);
  state->remote_ = *remote;
  state->entry_.bytes = memory.size();
  state->entry_.region = origin_of(memory).region;
  book.add(remote->key(), state->entry_);
  return grant{std::move(state)};
}

task<result<void>> grant_state::revoke(counted_ptr<grant_state> self) {
  const activity doing{"revoke a grant to", &self->book_.connection().peer_address()};
  co_await describe_as{doing};
  try {
    if (!self->entry_.settled.is_set()) co_await self->book_.await_release(self->entry_);
  } catch (const std::bad_alloc&) {
    self->revoke_now();
    co_return out_of_memory("revoke a grant");
  }
  self->revoke_now();
  if (self->entry_.released) co_return {};
  note_rare_state("grant never released");
  co_return error{errc::disconnected, "revoke a grant to"}
      .with_peer(self->book_.connection().peer_address())
      .with_cause("the connection ended before the peer released the memory");
}

void grant_state::revoke_now() noexcept {
  // Killing the key is not enough: on iWARP a READ or WRITE that is under way goes on.
  if (!entry_.settled.is_set()) {
    note_rare_state("grant revoked by force");
    book_.abort_channel(error{errc::disconnected}.with_cause(
        "the connection was ended because the peer did not release a grant"));
  }
  if (key_) book_.remove(remote_.key(), entry_);
  key_.reset();
  hold_ = {};
}

}  // namespace detail
}  // namespace adverb
