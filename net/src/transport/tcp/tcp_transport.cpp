#include <adverb/runtime/internal/descriptors.hpp>
#include <adverb/runtime/socket.hpp>
#include <adverb/verbs/internal/builtin_endpoint.hpp>
#include <adverb/verbs/internal/port_scan.hpp>

#include <netinet/tcp.h>

#include "socket_link.hpp"
#include "transport/link_acceptor.hpp"
#include "transport/transport.hpp"

namespace adverb::detail {
namespace {

class tcp_acceptor final : public link_acceptor {
 public:
  using link_acceptor::link_acceptor;

 private:
  result<link_ends> make_link(file_descriptor& accepted) override { return to_tcp_link(accepted); }

  [[nodiscard]] time_point end_of_grace(const file_descriptor& accepted,
                                        time_point /*backlog_since*/) const noexcept override {
    tcp_info state{};
    socklen_t size = sizeof state;
    ::getsockopt(accepted.get(), IPPROTO_TCP, TCP_INFO, &state, &size);
    return now() - std::chrono::milliseconds{state.tcpi_last_data_recv} + greeting_grace;
  }

  void refuse(const file_descriptor& accepted, resource lacking) const noexcept override {
    const greeting_bytes wire = shortage_greeting(lacking);
    ::send(accepted.get(), wire.data(), wire.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  }
};

}  // namespace

result<link_ends> to_tcp_link(file_descriptor& socket) {
  const result<socket_address> local = address_from(::getsockname, socket.get());
  const result<socket_address> peer = address_from(::getpeername, socket.get());
  if (!local || !peer) return (local ? peer : local).error();
  std::string local_name = with_scheme(transport::tcp, *local);
  std::string peer_name = with_scheme(transport::tcp, *peer);
  return link_ends{make_socket_link(std::move(socket)), transport::tcp, std::move(local_name),
                   std::move(peer_name), *local};
}

task<result<std::unique_ptr<endpoint>>> reach_by_tcp(socket_address peer,
                                                     const queue_pair_setup& setup) {
  result<stream_socket> socket = co_await stream_socket::connect(peer, setup.options.source);
  if (!socket) co_return socket.error();
  file_descriptor connected = socket->release();
  result<link_ends> ends = to_tcp_link(connected);
  if (!ends) co_return ends.error();
  co_return make_connecting_endpoint(device::builtin(), std::move(*ends));
}

task<result<inquiry>> inquire_by_tcp(socket_address peer, const queue_pair_setup& setup) {
  result<stream_socket> socket = co_await stream_socket::connect(peer, setup.options.source);
  if (!socket) co_return socket.error();
  std::optional<closed_in_child> parents_only{std::in_place, *socket};
  const fabric_settings& settings = *setup.fabric;
  const bool wants_ports = !peer.is_loopback() && settings.sets_up_directly &&
                           settings.allows(transport::rdma) && host_may_have_rdma();
  greeting_bytes wire = inquiry_greeting(wants_ports);
  const result<void> asked = co_await socket->write_all(wire);
  if (!asked) co_return asked.error();
  // A server of another kind may say less than a greeting, and then wait.
  for (std::size_t size = 0;
       size < wire.size() && could_be_greeting(std::span{wire}.first(size));) {
    const result<std::size_t> count = co_await socket->read_some(std::span{wire}.subspan(size));
    if (!count) co_return count.error();
    if (*count == 0) co_return error{errc::disconnected}.with_cause("the listener hung up");
    size += *count;
  }
  result<transport_list> listed = transport_list::decode(wire);
  if (!listed) co_return listed.error();
  if (!wants_ports) listed->ports.clear();
  for (listed_port& port : listed->ports) {
    const auto record = std::span{wire}.first<listed_port::wire_size>();
    const result<void> read = co_await socket->read_exactly(record);
    if (!read) co_return read.error();
    port = listed_port::decode(record);
  }
  parents_only.reset();
  co_return inquiry{std::move(*listed), std::move(*socket)};
}

task<result<ip_acceptor>> listen_by_tcp(socket_address local, const queue_pair_setup& /*setup*/,
                                        accept_queue& arrivals) {
  result<socket_listener> socket = socket_listener::listen(local);
  if (!socket) co_return socket.error();
  co_return ip_acceptor{std::make_unique<tcp_acceptor>(socket->release(), arrivals),
                        socket->local_address()};
}

}  // namespace adverb::detail
