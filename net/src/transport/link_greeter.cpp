#include "link_greeter.hpp"

namespace adverb::detail {

void link_greeter::greet(link_ends ends) {
  const auto place = newcomers_.emplace(newcomers_.end(), *this, std::move(ends));
  place->place = place;
}

link_greeter::newcomer::newcomer(link_greeter& its_owner, link_ends its_ends)
    : owner(its_owner), ends(std::move(its_ends)) {
  ends.link->start(callback<>::to<&newcomer::on_ready>(this));
  deadline.start(deadline_after(owner.inlet_.greeting_timeout));
}

void link_greeter::newcomer::on_ready() noexcept {
  const result<bool> complete = read_greeting(*ends.link, greeting, size);
  if (complete && !*complete) return;
  if (complete) answer();
  leave();
}

void link_greeter::newcomer::answer() noexcept {
  ends.link->stop();
  if (kind_of(greeting).value_or(greeting_kind::connect) == greeting_kind::inquire) {
    return write_greeting(*ends.link, owner.inlet_.offer.encode());
  }
  auto request = make_accepting_endpoint(std::move(ends), greeting);
  if (request) owner.inlet_.add(std::move(*request));
}

void link_greeter::newcomer::leave() noexcept {
  link_greeter& greeter = owner;
  greeter.newcomers_.erase(place);
  greeter.admit();
}

}  // namespace adverb::detail
