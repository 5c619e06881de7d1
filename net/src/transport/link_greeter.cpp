#include "link_greeter.hpp"

namespace adverb::detail {

void link_greeter::greet(link_ends ends) {
  const auto place = greeting_.emplace(greeting_.end(), *this, std::move(ends));
  place->place = place;
}

link_greeter::arrival::arrival(link_greeter& its_owner, link_ends its_ends)
    : owner(its_owner), ends(std::move(its_ends)) {
  ends.link->start(callback<>::to<&arrival::on_ready>(this));
  deadline.start(deadline_after(owner.arrivals_.greeting_timeout));
}

void link_greeter::arrival::on_ready() noexcept {
  const result<bool> complete = read_greeting(*ends.link, greeting, size);
  if (complete && !*complete) return;
  if (complete) answer();
  leave();
}

void link_greeter::arrival::answer() noexcept {
  ends.link->stop();
  if (kind_of(greeting).value_or(greeting_kind::connect) == greeting_kind::inquire) {
    return write_greeting(*ends.link, owner.arrivals_.offer.encode());
  }
  auto request = make_accepting_endpoint(device::builtin(), std::move(ends), greeting);
  if (request) owner.arrivals_.add(std::move(*request));
}

void link_greeter::arrival::leave() noexcept {
  link_greeter& greeter = owner;
  greeter.greeting_.erase(place);
  greeter.admit();
}

}  // namespace adverb::detail
