#include <adverb/runtime/internal/out_of_memory.hpp>

#include "link_greeter.hpp"

namespace adverb::detail {

void link_greeter::greet(link_ends ends, time_point evictable_at) noexcept {
  std::list<arrival> added;
  byte_link& link = *ends.link;
  try {
    added.emplace_back(*this, std::move(ends), evictable_at);
    link.start(callback<>::to<&arrival::on_ready>(&added.front()));
  } catch (const std::bad_alloc&) {
    arrivals_.shortages->report(out_of_memory("accept a connection"));
    return write_greeting(link, shortage_greeting(resource::memory));
  }
  added.front().place = added.begin();
  arrivals_.newcomers.push_back(added.front());
  greeting_.splice(greeting_.end(), added);
}

link_greeter::arrival::arrival(link_greeter& its_owner, link_ends its_ends,
                               time_point evictable_from) noexcept
    : owner(its_owner), ends(std::move(its_ends)), evictable_at(evictable_from) {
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
    inquiry_taker* const direct = owner.arrivals_.direct;
    if (direct != nullptr && ends.local_ip && asks_for_ports(greeting) && owner.check_room() &&
        direct->try_take(ends))
      return;
    return write_greeting(*ends.link, owner.arrivals_.listed.encode());
  }
  if (ends.way == transport::tcp && owner.arrivals_.listed.no_tcp) {
    return write_greeting(*ends.link, rejection_greeting(ban_notice()));
  }
  if (const result<void> room = owner.check_room(); !room) {
    return refuse(shortage::lacking_in(room.error()));
  }
  try {
    auto request = make_accepting_endpoint(device::builtin(), std::move(ends), greeting);
    if (request) owner.arrivals_.add(std::move(*request));
  } catch (const std::bad_alloc&) {
    refuse(resource::memory);
    owner.arrivals_.shortages->report(out_of_memory("accept a connection"));
  }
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
