#include "link_greeter.hpp"

namespace adverb::detail {

void link_greeter::greet(link_ends ends, time_point evictable_at) {
  const auto place = greeting_.emplace(greeting_.end(), *this, std::move(ends), evictable_at);
  place->place = place;
  arrivals_.newcomers.push_back(*place);
}

link_greeter::arrival::arrival(link_greeter& its_owner, link_ends its_ends,
                               time_point evictable_from)
    : owner(its_owner), ends(std::move(its_ends)), evictable_at(evictable_from) {
  ends.link->start(callback<>::to<&arrival::on_ready>(this));
  deadline.start(deadline_after(owner.arrivals_.greeting_timeout));
}

bool link_greeter::arrival::evict_if_silent(resource lacking) noexcept {
  if (now() < evictable_at || ends.link->has_input()) return false;
  refuse(lacking);
  leave();
  return true;
}

void link_greeter::arrival::on_ready() noexcept {
  const result<bool> complete = read_greeting(*ends.link, greeting, size);
  if (complete && !*complete) return;
  if (complete) answer();
  if (complete == errc::out_of_resources) refuse(shortage::lacking_in(complete.error()));
  leave();
}

void link_greeter::arrival::answer() noexcept {
  ends.link->stop();
  if (kind_of(greeting).value_or(greeting_kind::connect) == greeting_kind::inquire) {
    return write_greeting(*ends.link, owner.arrivals_.offer.encode());
  }
  if (const result<void> room = owner.check_room(); !room) {
    return refuse(shortage::lacking_in(room.error()));
  }
  auto request = make_accepting_endpoint(device::builtin(), std::move(ends), greeting);
  if (request) owner.arrivals_.add(std::move(*request));
}

void link_greeter::arrival::refuse(resource lacking) const noexcept {
  write_greeting(*ends.link, shortage_greeting(lacking));
}

void link_greeter::arrival::leave() noexcept {
  link_greeter& greeter = owner;
  greeter.greeting_.erase(place);
  greeter.on_departure();
}

}  // namespace adverb::detail
