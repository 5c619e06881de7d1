#include "link_acceptor.hpp"

#include <adverb/runtime/log.hpp>

#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <chrono>

namespace adverb::detail {

link_acceptor::link_acceptor(file_descriptor listening, link_maker make_link,
                             accept_queue& arrivals)
    : link_greeter(arrivals), socket_(std::move(listening)), make_link_(std::move(make_link)) {
  watch_.start(socket_.get(), POLLIN);
}

void link_acceptor::admit() noexcept {
  constexpr std::chrono::milliseconds pause_when_out_of_descriptors{50};
  for (int left = 64; has_room(); --left) {
    // Peers that are refused take no room, so a flood of them would never end this loop.
    if (left == 0) return retry_.start(now());
    file_descriptor accepted{
        ::accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)};
    if (!accepted) {
      if (errno != EAGAIN) retry_.start(deadline_after(pause_when_out_of_descriptors));
      return;
    }
    if (result<link_ends> ends = make_link_(std::move(accepted))) {
      greet(std::move(*ends));
    } else if (ends != errc::disconnected && ends != errc::permission_denied) {
      log(ends.error());
    }
  }
}

}  // namespace adverb::detail
