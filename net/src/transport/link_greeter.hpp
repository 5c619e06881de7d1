#pragma once

#include <adverb/runtime/detail/timer.hpp>
#include <adverb/verbs/internal/builtin_endpoint.hpp>

#include <list>

#include "transport.hpp"

namespace adverb::detail {

/// Turns the built-in device's new links into connection requests. A greeting is the first message
/// that a peer sends. The greetings of all links are read concurrently, so a silent peer delays no
/// other.
class link_greeter : public acceptor {
 public:
  explicit link_greeter(accept_queue& arrivals) noexcept : arrivals_(arrivals) {}

  [[nodiscard]] bool queue_has_room() const noexcept {
    return !arrivals_.is_opening && arrivals_.requests.size() < accept_queue::capacity;
  }
  [[nodiscard]] bool can_greet() const noexcept { return greeting_.size() < most_greetings; }
  /// Starts to read the link's greeting. From `evictable_at` on, the link may be closed to relieve
  /// a shortage if the greeting has not arrived.
  void greet(link_ends ends, time_point evictable_at = time_point::max()) noexcept;

 protected:
  [[nodiscard]] accept_queue& arrivals() const noexcept { return arrivals_; }

 private:
  /// Twice a server's default connection limit. At two memory mappings for each link, this is far
  /// below the kernel's default limit on mappings.
  static constexpr std::size_t most_greetings = 8192;

  /// Fails if a shortage means that a peer that has asked to connect must be rejected.
  virtual result<void> check_room() noexcept { return {}; }
  /// Called when a link's greeting has been handled, or the link has been closed.
  virtual void on_departure() noexcept {}

  struct arrival final : newcomer {
    arrival(link_greeter& its_owner, link_ends its_ends, time_point evictable_from) noexcept;

    bool evict_if_silent(resource lacking) noexcept override;
    void on_ready() noexcept;
    void answer() noexcept;
    void refuse(resource lacking) const noexcept;
    void leave() noexcept;

    link_greeter& owner;
    std::list<arrival>::iterator place;
    link_ends ends;
    time_point evictable_at;
    greeting_bytes greeting{};
    std::size_t size = 0;
    timer deadline{callback<>::to<&arrival::leave>(this)};
  };

  accept_queue& arrivals_;
  std::list<arrival> greeting_;
};

}  // namespace adverb::detail
