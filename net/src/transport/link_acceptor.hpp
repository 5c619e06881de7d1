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

/// Accepts connections for the built-in device from a listening socket.
///
/// When a resource such as file descriptors runs short, the next peer waits for the peers that have
/// not yet sent their greeting. Those either send it, or are evicted for being silent. If that
/// frees nothing, the next peer is told which resource is lacking. A spare descriptor is kept so
/// that the peer can be accepted for that purpose.
class link_acceptor : public link_greeter {
 public:
  link_acceptor(file_descriptor listening, accept_queue& arrivals);
  void admit() noexcept final;

 protected:
  /// How long a peer may stay silent before a shortage can evict it.
  static constexpr std::chrono::seconds greeting_grace{1};

 private:
  /// If this function throws or fails because of a shortage, it must leave `accepted` unchanged, so
  /// that it can be called again.
  virtual result<link_ends> make_link(file_descriptor& accepted) = 0;
  /// Returns the time at which the peer's `greeting_grace` ends. The time that the peer was silent
  /// in the listen backlog must count. Otherwise a long backlog of silent peers would cost one
  /// `greeting_grace` for every few peers. No peer has been in the backlog since before
  /// `backlog_since`, to within one reactor iteration.
  [[nodiscard]] virtual time_point end_of_grace(const file_descriptor& accepted,
                                                time_point backlog_since) const noexcept = 0;
  /// Whether the peer should wait briefly for this shortage to pass, even if there is no peer to
  /// evict.
  [[nodiscard]] virtual bool waits_out(const file_descriptor& /*accepted*/,
                                       resource /*lacking*/) const noexcept {
    return false;
  }
  /// Called if no link could be created for a peer. Tells the peer which resource is lacking.
  virtual void refuse(const file_descriptor& accepted, resource lacking) const noexcept = 0;

  result<void> check_room() noexcept final { return restore_spare(); }
  void on_departure() noexcept final;
  void on_connection(poll_events events) noexcept;

  /// Returns true if a peer was waiting.
  result<bool> take_next();
  result<bool> accept_next() noexcept;
  /// Returns true if accepting can continue immediately. Otherwise it has started `retry_`.
  bool handle_shortage(const error& failure) noexcept;
  result<void> restore_spare() noexcept;
  void leave_to_parent() noexcept;

  file_descriptor socket_;
  file_descriptor spare_;
  file_descriptor next_;  ///< A socket that was accepted, and has no link yet.
  std::optional<time_point> backlog_since_;
  std::optional<time_point> stalled_since_;
  watch watch_{callback<poll_events>::to<&link_acceptor::on_connection>(this)};
  timer retry_{callback<>::to<&link_acceptor::admit>(this)};
  fork_hook on_fork_{callback<>::to<&link_acceptor::leave_to_parent>(this)};
};

}  // namespace adverb::detail
