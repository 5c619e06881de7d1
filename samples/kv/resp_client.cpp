#include "kv/resp_client.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <chrono>

namespace kv {
namespace {

using std::chrono::milliseconds;

tcp_info state_of(int fd) noexcept {
  tcp_info info{};
  socklen_t size = sizeof info;
  ::getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size);
  return info;
}

}  // namespace

adverb::duration resp_client::quiet_for() const noexcept {
  const tcp_info info = state_of(fd);
  return milliseconds{std::min(info.tcpi_last_data_sent, info.tcpi_last_data_recv)};
}

bool resp_client::is_peers_turn() const noexcept {
  int unsent = 0;
  return (::ioctl(fd, TIOCOUTQ, &unsent) == 0 && unsent > 0) ||
         (awaits_input && !has_unread_input());
}

bool resp_client::is_slow_reader() const noexcept {
  // The kernel of a peer that does not read still takes some bytes at first.
  constexpr milliseconds settling{500};
  return adverb::now() - milliseconds{state_of(fd).tcpi_last_data_sent} - settling >
         fell_behind_at.load();
}

bool resp_client::has_unread_input() const noexcept {
  int count = 0;
  return ::ioctl(fd, FIONREAD, &count) == 0 && count > 0;
}

bool resp_client::has_gone() const noexcept { return state_of(fd).tcpi_state == TCP_CLOSE; }

void resp_client::drop() noexcept {
  dropped = true;
  // The close then resets the connection, and frees the replies that the kernel holds.
  const linger none{.l_onoff = 1, .l_linger = 0};
  ::setsockopt(fd, SOL_SOCKET, SO_LINGER, &none, sizeof none);
  ::shutdown(fd, SHUT_RDWR);
}

}  // namespace kv
