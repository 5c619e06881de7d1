#include <adverb/runtime/detail/stop_boundary.hpp>
#include <adverb/runtime/internal/out_of_memory.hpp>
#include <adverb/runtime/internal/rare_state.hpp>

#include <algorithm>
#include <vector>

#include "grant_state.hpp"

namespace adverb {

remote_slice grant::remote() const noexcept { return state_->remote(); }

void grant::mark_released() noexcept { state_->mark_released(); }

task<result<void>> grant::revoke() try {
  return detail::grant_state::revoke(state_.share());
} catch (const std::bad_alloc&) {
  state_->revoke_now();
  return task<result<void>>{detail::no_frame{}};
}

namespace detail {
namespace {

constexpr literal exposing = "expose memory to";

error forced_end() noexcept {
  note_rare_state("grant revoked by force");
  return error{errc::disconnected}.with_cause(
      "the connection was ended because the peer did not release a grant");
}

/// A NIC may give out a key that has just been freed, but not one that is held.
result<region> register_avoiding(const connection_memory& on, const memory_range& range,
                                 access allowed, const grant_book::latest_keys& avoided) {
  std::vector<region> held;
  for (;;) {
    result<region> made = on.register_range(range, allowed);
    if (!made && !held.empty()) return std::move(held.back());
    if (!made || std::ranges::count(avoided, on.keys_of(*made).remote) == 0) return made;
    held.push_back(std::move(*made));
  }
}

}  // namespace

// Making

task<result<grant>> make_grant(grant_book& book, const lent_memory& lent, grant_user user) {
  return or_out_of_memory("expose memory", [&] {
    return grant_state::create_async(make_counted<grant_state>(book, lent), user);
  });
}

grant_state::grant_state(grant_book& book, const lent_memory& lent) noexcept
    : channel_(&book.channel()),
      book_(book),
      memory_(lent.memory_),
      allowed_(lent.allowed_ & (peer_rights | access::relaxed_ordering)),
      hold_(origin_of(memory_).cell) {
  if (memory_.size() == 0) mark_released();
}

result<memory_range> grant_state::begin() {
  memory_range range = book_.memory().range_of(memory_);
  result<void> valid = book_.memory().check_reach(range);
  const bool peer_may_write = has_any(allowed_, peer_writes);
  if (!has_any(allowed_, peer_rights)) {
    valid = error{errc::local_access}
                .with_cause("the grant allows no remote access")
                .with_remedy("give it access::remote_read, remote_write or remote_atomic");
  } else if (peer_may_write && !range.writable) {
    valid = error{errc::local_access}.with_cause("the memory is read-only");
  }
  if (!valid) return book_.port().with_context(valid.error(), exposing);
  range.writable = peer_may_write;
  entry_.bytes = memory_.size();
  entry_.region = origin_of(memory_).region;
  book_.add(entry_);
  return range;
}

result<grant> grant_state::create(grant_book& book, const lent_memory& lent) {
  const auto self = make_counted<grant_state>(book, lent);
  grant handle{self};
  if (self->memory_.size() == 0) return handle;
  const result<memory_range> range = self->begin();
  if (!range) return range.error();
  result<region> made = register_avoiding(book.memory(), *range, self->allowed_, book.latest());
  if (!made) return made.error();
  self->registration_ = std::move(*made);
  self->publish(grant_user::program);
  return handle;
}

task<result<grant>> grant_state::create_async(counted_ptr<grant_state> self, grant_user user) {
  grant_book& book = self->book_;
  const activity doing{exposing, &book.peer_address()};
  co_await describe_as{doing};
  grant handle{self};
  if (self->memory_.size() == 0) co_return handle;
  const result<memory_range> range = self->begin();
  if (!range) co_return range.error();

  result<void> made = co_await self->bind_window(self->memory_);
  if (made != errc::cancelled && !self->window_) made = co_await self->register_async(*range, user);
  if (!made) co_return made.error();
  if (user == grant_user::program && self->window_ && !(*self->window_)->idle.is_set()) {
    co_await book.await_idle(*self->window_);
  }
  self->publish(user);
  co_return handle;
}

/// Leaves `window_` empty if none can be bound.
task<result<void>> grant_state::bind_window(registered_slice target) {
  window_pool& windows = book_.windows();
  if (!windows.can_cover(target)) co_return {};
  while (!windows.has_spare()) {
    const result<void> added = co_await windows.add_spare();
    if (!added) co_return added;
  }
  window_ = windows.try_bind(target, allowed_);
  co_return {};
}

task<result<void>> grant_state::register_async(const memory_range& range, grant_user user) {
  const connection_memory& on = book_.memory();
  const bool needs_new_key = user != grant_user::rendezvous;
  const bool has_windows = on.device_driver().capabilities.memory_windows && range.takes_windows();
  const access allowed = needs_new_key ? allowed_ | access::window_bind : allowed_;
  const auto avoided = needs_new_key && !has_windows ? book_.latest() : grant_book::latest_keys{};
  auto registering = on.run([&] { return register_avoiding(on, range, allowed, avoided); });
  result<region> made = co_await registering;
  if (!made) co_return made.error();
  registration_ = std::move(*made);
  if (needs_new_key && book_.history().has(on.keys_of(*registration_).remote)) {
    static_cast<void>(co_await bind_window(*registration_));
  }
  co_return {};
}

void grant_state::publish(grant_user user) {
  const std::uint32_t key =
      window_ ? (*window_)->window.key() : book_.memory().keys_of(*registration_).remote;
  if (!window_) book_.note_registration(key);
  if (user != grant_user::rendezvous) book_.name(entry_, key);
  remote_ = {memory_.address(), memory_.size(), key};
}

// Revoking

task<result<void>> grant_state::revoke(counted_ptr<grant_state> self) {
  const activity doing{"revoke a grant to", &self->book_.peer_address()};
  co_await describe_as{doing};
  try {
    if (!self->entry_.settled.is_set()) co_await self->book_.await_release(self->entry_);
    if (self->needs_force()) {
      self->book_.port().end_soon(forced_end());
      co_await self->book_.await_end();
    }
    co_await self->kill_key();
  } catch (const std::bad_alloc&) {
    self->revoke_now();
    co_return out_of_memory("revoke a grant");
  }
  self->revoke_now();
  if (self->entry_.released) co_return {};
  note_rare_state("grant never released");
  co_return error{errc::disconnected, "revoke a grant to"}
      .with_peer(self->book_.peer_address())
      .with_cause("the connection ended before the peer released the memory");
}

// Killing the key is not enough: on iWARP a READ or WRITE that is under way goes on.
bool grant_state::needs_force() const noexcept {
  return !entry_.settled.is_set() && remote_.size() > 0;
}

/// Another revoke, or the handle's end, may get ahead of it during any wait.
task<void> grant_state::kill_key() {
  while (window_) {
    const window_pool::lease own = *window_;
    if (book_.windows().are_dying()) {
      co_await book_.await_end();
    } else if (!own->idle.is_set()) {
      co_await book_.await_idle(own);
    } else if (own->is_bound) {
      book_.windows().invalidate(own);
    } else {
      window_.reset();
      book_.windows().give_back(own);
    }
  }
  if (!deregistration_.running()) {
    if (!registration_ || !book_.memory().is_slow()) co_return;
    deregistration_.start([this] { registration_.reset(); });
  }
  promise_base* const self = co_await this_promise{};
  const stop_boundary unstoppable{*self, duration::max()};
  static_cast<void>(co_await deregistered_.wait());
}

void grant_state::revoke_now() noexcept {
  if (needs_force()) book_.abort_channel(forced_end());
  book_.remove(entry_);
  if (window_) book_.windows().destroy(*std::exchange(window_, std::nullopt));
  deregistration_.finish();
  registration_.reset();
  deregistered_.set();
  hold_ = {};
}

}  // namespace detail
}  // namespace adverb
