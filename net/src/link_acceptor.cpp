#include "link_acceptor.hpp"

#include <adverb/runtime/log.hpp>

#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <chrono>

namespace adverb::detail {

link_acceptor::link_acceptor(file_descriptor listening, link_maker make_link, listener_inlet& inlet)
    : socket_(std::move(listening)), make_link_(std::move(make_link)), inlet_(inlet) {
  watch_.start(socket_.get(), POLLIN);
}

void link_acceptor::admit() noexcept {
  constexpr std::chrono::milliseconds pause_when_out_of_descriptors{50};
  for (int left = 64; newcomers_.size() + inlet_.requests.size() < listener_inlet::capacity;
       --left) {
    // Peers that are refused take no room, so a flood of them would never end this loop.
    if (left == 0) return retry_.start(now());
    file_descriptor accepted{
        ::accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)};
    if (!accepted) {
      if (errno != EAGAIN) retry_.start(deadline_after(pause_when_out_of_descriptors));
      return;
    }
    if (result<link_ends> ends = make_link_(std::move(accepted))) {
      const auto place = newcomers_.emplace(newcomers_.end(), *this, std::move(*ends));
      place->place = place;
    } else if (ends != errc::disconnected && ends != errc::permission_denied) {
      log(ends.error());
    }
  }
}

link_acceptor::newcomer::newcomer(link_acceptor& its_owner, link_ends its_ends)
    : owner(its_owner), ends(std::move(its_ends)) {
  ends.link->start(callback<>::to<&newcomer::on_ready>(this));
  deadline.start(deadline_after(owner.inlet_.greeting_timeout));
}

void link_acceptor::newcomer::on_ready() noexcept {
  const result<bool> complete = read_greeting(*ends.link, greeting, size);
  if (complete && !*complete) return;
  if (complete) answer();
  leave();
}

void link_acceptor::newcomer::answer() noexcept {
  ends.link->stop();
  if (kind_of(greeting).value_or(greeting_kind::connect) == greeting_kind::inquire) {
    return write_greeting(*ends.link, owner.inlet_.offer.encode());
  }
  auto request = make_accepting_endpoint(std::move(ends), greeting);
  if (request) owner.inlet_.add(std::move(*request));
}

void link_acceptor::newcomer::leave() noexcept {
  link_acceptor& acceptor = owner;
  acceptor.newcomers_.erase(place);
  acceptor.admit();
}

}  // namespace adverb::detail
