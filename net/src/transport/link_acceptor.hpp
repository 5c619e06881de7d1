#pragma once

#include <adverb/runtime/detail/timer.hpp>
#include <adverb/runtime/file_descriptor.hpp>
#include <adverb/runtime/internal/fork.hpp>
#include <adverb/runtime/internal/watch.hpp>
#include <adverb/verbs/internal/builtin_endpoint.hpp>

#include <chrono>
#include <optional>

#include "link_greeter.hpp"

namespace adverb::detail {

/// Takes the built-in device's peers from a listening socket.
///
/// In a shortage the next peer waits for those who have yet to greet: they do, or are evicted as
/// silent. If that makes no room, it is told what is lacking, if need be on a spare descriptor.
class link_acceptor : public link_greeter {
 public:
  link_acceptor(file_descriptor listening, accept_queue& arrivals);
  void admit() noexcept final;

 protected:
  /// How long a peer may be silent even in a shortage.
  static constexpr std::chrono::seconds greeting_grace{1};

 private:
  /// Leaves `accepted` as it is if it throws or fails for a shortage, and can then be called again.
  virtual result<link_ends> make_link(file_descriptor& accepted) = 0;
  /// When the peer's grace ends. The time that it was silent in the backlog must count, or a long
  /// backlog of silent peers would take a grace for each few. No peer has been there for longer
  /// than since `backlog_since`, give or take a turn of the reactor.
  [[nodiscard]] virtual time_point end_of_grace(const file_descriptor& accepted,
                                                time_point backlog_since) const noexcept = 0;
  /// Whether the peer should wait a little for this shortage to pass, even with nobody to evict.
  [[nodiscard]] virtual bool waits_out(const file_descriptor& /*accepted*/,
                                       resource /*lacking*/) const noexcept {
    return false;
  }
  /// For a peer that got no link.
  virtual void refuse(const file_descriptor& accepted, resource lacking) const noexcept = 0;

  result<void> check_room() noexcept final { return restore_spare(); }
  void on_departure() noexcept final;
  void on_connection(poll_events events) noexcept;

  /// Says whether a peer was there.
  result<bool> take_next();
  result<bool> accept_next() noexcept;
  /// Says whether to go on at once. Otherwise the timer is running.
  bool handle_shortage(const error& failure) noexcept;
  result<void> restore_spare() noexcept;
  void leave_to_parent() noexcept;

  file_descriptor socket_;
  file_descriptor spare_;
  file_descriptor next_;  ///< Accepted, and still without a link.
  std::optional<time_point> backlog_since_;
  std::optional<time_point> stalled_since_;
  watch watch_{callback<poll_events>::to<&link_acceptor::on_connection>(this)};
  timer retry_{callback<>::to<&link_acceptor::admit>(this)};
  fork_hook on_fork_{callback<>::to<&link_acceptor::leave_to_parent>(this)};
};

}  // namespace adverb::detail
