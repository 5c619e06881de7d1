#include <adverb/runtime/detail/timer.hpp>
#include <adverb/runtime/detail/watch.hpp>
#include <adverb/runtime/socket.hpp>
#include <adverb/verbs/detail/builtin_endpoint.hpp>

#include <poll.h>

#include <cerrno>
#include <chrono>
#include <list>

#include "transport.hpp"

namespace adverb::detail {
namespace {

result<link_ends> to_link(stream_socket socket) {
  const result<socket_address> local = socket.local_address();
  const result<socket_address> peer = socket.peer_address();
  if (!local || !peer) return (local ? peer : local).error();
  return link_ends{make_socket_link(socket.release()), with_scheme(transport::tcp, *local),
                   with_scheme(transport::tcp, *peer)};
}

/// Reads the greetings of all new sockets side by side, so that a silent one holds up no other.
class tcp_acceptor final : public acceptor {
 public:
  tcp_acceptor(socket_listener socket, duration timeout, request_backlog& backlog)
      : socket_(std::move(socket)), timeout_(timeout), backlog_(backlog) {
    watch_.start(socket_.native_handle(), POLLIN);
  }

  [[nodiscard]] socket_address local_address() const noexcept override {
    return socket_.local_address();
  }

  void admit() noexcept override {
    constexpr std::chrono::milliseconds pause_when_out_of_descriptors{50};
    while (newcomers_.size() + backlog_.requests.size() < request_backlog::capacity) {
      file_descriptor accepted{
          ::accept4(socket_.native_handle(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)};
      if (!accepted) {
        if (errno != EAGAIN) retry_.start(deadline_after(pause_when_out_of_descriptors));
        return;
      }
      const auto place = newcomers_.emplace(newcomers_.end(), *this, std::move(accepted));
      place->place = place;
    }
  }

 private:
  struct newcomer {
    newcomer(tcp_acceptor& its_owner, file_descriptor accepted)
        : owner(its_owner), socket(std::move(accepted)) {
      input.start(socket.native_handle(), POLLIN);
      deadline.start(deadline_after(owner.timeout_));
    }

    void on_input(poll_events /*events*/) noexcept {
      while (size < greeting.size()) {
        const ssize_t count =
            ::recv(socket.native_handle(), &greeting[size], greeting.size() - size, MSG_DONTWAIT);
        if (count < 0 && errno == EAGAIN) return;
        if (count <= 0) return leave();
        size += static_cast<std::size_t>(count);
        if (!could_be_greeting(std::span{greeting}.first(size))) return leave();
      }
      input.stop();
      if (result<link_ends> ends = to_link(std::move(socket))) {
        auto request = make_accepting_endpoint(std::move(*ends), greeting);
        if (request) owner.backlog_.add(std::move(*request));
      }
      leave();
    }

    void leave() noexcept {
      tcp_acceptor& acceptor = owner;
      acceptor.newcomers_.erase(place);
      acceptor.admit();
    }

    tcp_acceptor& owner;
    std::list<newcomer>::iterator place;
    stream_socket socket;
    greeting_bytes greeting{};
    std::size_t size = 0;
    watch input{callback<poll_events>::to<&newcomer::on_input>(this)};
    timer deadline{callback<>::to<&newcomer::leave>(this)};
  };

  void on_connection(poll_events /*events*/) noexcept { admit(); }

  socket_listener socket_;
  duration timeout_;
  request_backlog& backlog_;
  std::list<newcomer> newcomers_;
  watch watch_{callback<poll_events>::to<&tcp_acceptor::on_connection>(this)};
  timer retry_{callback<>::to<&tcp_acceptor::admit>(this)};
};

}  // namespace

task<result<std::unique_ptr<endpoint>>> reach_by_tcp(socket_address peer,
                                                     const queue_pair_options& options) {
  result<stream_socket> socket = co_await stream_socket::connect(peer, options.source);
  if (!socket) co_return socket.error();
  result<link_ends> ends = to_link(std::move(*socket));
  if (!ends) co_return ends.error();
  co_return make_connecting_endpoint(std::move(*ends));
}

result<std::unique_ptr<acceptor>> listen_by_tcp(socket_address local,
                                                const queue_pair_options& options,
                                                request_backlog& backlog) {
  result<socket_listener> socket = socket_listener::listen(local);
  if (!socket) return socket.error();
  return std::make_unique<tcp_acceptor>(std::move(*socket), options.timeout, backlog);
}

}  // namespace adverb::detail
