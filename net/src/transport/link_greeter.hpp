#pragma once

#include <adverb/runtime/detail/timer.hpp>
#include <adverb/verbs/internal/builtin_endpoint.hpp>

#include <list>

#include "transport.hpp"

namespace adverb::detail {

/// Turns the built-in device's new links into requests. It reads their greetings side by side, so
/// that a silent one holds up no other.
class link_greeter : public acceptor {
 public:
  explicit link_greeter(accept_queue& arrivals) noexcept : arrivals_(arrivals) {}

  [[nodiscard]] bool has_room() const noexcept {
    return greeting_.size() + arrivals_.requests.size() < accept_queue::capacity;
  }
  void greet(link_ends ends);

 private:
  struct arrival {
    arrival(link_greeter& its_owner, link_ends its_ends);

    void on_ready() noexcept;
    void answer() noexcept;
    void leave() noexcept;

    link_greeter& owner;
    std::list<arrival>::iterator place;
    link_ends ends;
    greeting_bytes greeting{};
    std::size_t size = 0;
    timer deadline{callback<>::to<&arrival::leave>(this)};
  };

  accept_queue& arrivals_;
  std::list<arrival> greeting_;
};

}  // namespace adverb::detail
