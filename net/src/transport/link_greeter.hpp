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
  explicit link_greeter(listener_inlet& inlet) noexcept : inlet_(inlet) {}

  [[nodiscard]] bool has_room() const noexcept {
    return newcomers_.size() + inlet_.requests.size() < listener_inlet::capacity;
  }
  void greet(link_ends ends);

 private:
  struct newcomer {
    newcomer(link_greeter& its_owner, link_ends its_ends);

    void on_ready() noexcept;
    void answer() noexcept;
    void leave() noexcept;

    link_greeter& owner;
    std::list<newcomer>::iterator place;
    link_ends ends;
    greeting_bytes greeting{};
    std::size_t size = 0;
    timer deadline{callback<>::to<&newcomer::leave>(this)};
  };

  listener_inlet& inlet_;
  std::list<newcomer> newcomers_;
};

}  // namespace adverb::detail
