#pragma once

#include <adverb/net/grant.hpp>
#include <adverb/runtime/internal/slow_call.hpp>
#include <adverb/verbs/region.hpp>

#include <optional>

#include "grant_book.hpp"

namespace adverb::detail {

/// Whom a grant is made for. The library sends a key on the same channel, and so behind the request
/// that makes it.
enum class grant_user : std::uint8_t {
  program,
  call,
  /// Only the rendezvous's own messages release it, by the transfer's serial number. So its key
  /// need not be new.
  rendezvous,
};

/// A grant's key is that of a window where one can be bound, and else that of a registration.
class grant_state final : public counted {
 public:
  /// It blocks, and always registers: only a completion could tell that a window is bound.
  static result<grant> create(grant_book& book, const lent_memory& lent);
  static task<result<grant>> create_async(counted_ptr<grant_state> self, grant_user user);
  static task<result<void>> revoke(counted_ptr<grant_state> self);

  /// It keeps the channel alive, of which `book` is a part.
  grant_state(grant_book& book, const lent_memory& lent) noexcept;
  void on_handle_gone() noexcept override { revoke_now(); }

  /// Ends the connection first, unless the peer has released the memory.
  void revoke_now() noexcept;
  void mark_released() noexcept { entry_.settle(true); }
  [[nodiscard]] remote_slice remote() const noexcept { return remote_; }

 private:
  /// Gives what is behind the memory, and from then on hears of the end of its region.
  result<memory_range> begin();
  task<result<void>> bind_window(registered_slice target);
  task<result<void>> register_async(const memory_range& range, grant_user user);
  void publish(grant_user user);

  [[nodiscard]] bool needs_force() const noexcept;
  task<void> kill_key();
  void on_deregistered() noexcept { deregistered_.set(); }

  counted_ptr<counted> channel_;
  grant_book& book_;
  registered_slice memory_;
  access allowed_;
  buffer_hold hold_;
  std::optional<region> registration_;
  std::optional<window_pool::lease> window_;
  remote_slice remote_;
  open_key entry_;
  event deregistered_;
  /// While it runs, `registration_` is another thread's.
  slow_call deregistration_{callback<>::to<&grant_state::on_deregistered>(this)};
};

/// `channel::expose_async`, for either kind of user.
task<result<grant>> make_grant(grant_book& book, const lent_memory& lent, grant_user user);

}  // namespace adverb::detail
