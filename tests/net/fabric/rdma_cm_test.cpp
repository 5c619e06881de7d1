#include "fabric.hpp"
#include "transport/transport_list.hpp"

namespace adverb::test {
namespace {

// Addresses without a scheme where rdma_cm makes the connection.

socket_address ip_of(const channel_listener& server) {
  const address at = must(address::parse(server.local_address()));
  return must(socket_address::parse(at.host(), at.port()));
}

task<std::uint16_t> rdma_cm_port_of(const channel_listener& server) {
  stream_socket socket = must(co_await stream_socket::connect(ip_of(server)));
  adverb::detail::greeting_bytes wire = adverb::detail::inquiry_greeting(false);
  must(co_await socket.write_all(wire));
  must(co_await socket.read_exactly(wire));
  co_return must(adverb::detail::transport_list::decode(wire)).rdma_port;
}

task<> copy_stream(stream_socket& from, stream_socket& to) {
  std::vector<std::byte> piece(16 * kib);
  for (;;) {
    const result<std::size_t> count = co_await from.read_some(piece);
    if (count.value_or(0) == 0) co_return;
    const result<void> written = co_await to.write_all(std::span{piece}.first(*count));
    if (!written) co_return;
  }
}

task<> forward_one(stream_socket near, socket_address to) {
  result<stream_socket> far = co_await stream_socket::connect(to);
  if (far) co_await when_any(copy_stream(near, *far), copy_stream(*far, near));
}

/// A forwarded port.
task<> forward(socket_listener& port, socket_address to) {
  auto take_all = [&](scope& streams) -> task<> {
    for (;;) {
      result<stream_socket> next = co_await port.accept();
      if (!next) co_return;
      streams.spawn(forward_one(std::move(*next), to));
    }
  };
  co_await with_scope(take_all);
}

/// Connects through a forwarded port on a host where a stranger has the server's rdma_cm port.
task<> check_behind_forwarded_port(transport expected) {
  channel_options options = on_devices("");
  options.connection.transports = {transport::rdma, transport::tcp};
  channel_listener server = must(co_await channel::listen("10.77.0.1:0", options));
  const std::uint16_t taken = co_await rdma_cm_port_of(server);
  const std::string strangers_address = fmt::format("rdma://10.77.0.2:{}", taken);
  channel_listener stranger = must(co_await channel::listen(strangers_address));
  socket_listener port = must(socket_listener::listen(must(socket_address::parse("10.77.0.2"))));

  auto use = [&]() -> task<> {
    channel_pair link = co_await channels_by(port.local_address().to_string(), server, options);
    CHECK(link.client.transport() == expected);
    if (expected == transport::tcp)
      CHECK(link.client.passed_over().find("another server has") != std::string::npos);
    co_await check_alive(link);
  };
  auto race = co_await when_any(use(), stranger.accept(), forward(port, ip_of(server)));
  must_fail(std::get<1>(race.results), errc::cancelled);
}

CONFORMANCE_CASE("behind a forwarded port a client reaches its own server") {
  co_await check_behind_forwarded_port(transport::rdma);
  const scoped_variable by_cm{"ADVERB_CONNECT_DISABLE", "direct"};
  co_await check_behind_forwarded_port(transport::tcp);
}

CONFORMANCE_CASE("a lost request of rdma_cm's is sent again before TCP is chosen") {
  static constexpr std::array disabled{"direct", "direct,identity"};
  for (const char* const features : disabled) {
    CAPTURE(features);
    const scoped_variable by_cm{"ADVERB_CONNECT_DISABLE", features};
    const channel_options options{
        .connection = {.source = must(socket_address::parse("10.77.0.2"))}};
    channel_listener server = must(co_await channel::listen("10.77.0.1:0"));
    // The greeting crosses the cable, and then the cable is cut.
    socket_listener port = must(socket_listener::listen(must(socket_address::parse("10.77.0.1"))));
    auto relay_and_cut = [&]() -> task<> {
      stream_socket near = must(co_await port.accept());
      stream_socket far = must(co_await stream_socket::connect(ip_of(server)));
      adverb::detail::greeting_bytes wire{};
      must(co_await near.read_exactly(wire));
      must(co_await far.write_all(wire));
      must(co_await far.read_exactly(wire));
      must(co_await near.write_all(wire));
      const cut_cable cut;
      must(co_await sleep_for(500ms));
      CHECK(output_of("tc -s qdisc show dev roce1").find("dropped 0,") == std::string::npos);
    };
    const std::string to = port.local_address().to_string();
    auto [link, relayed] = co_await when_all(channels_by(to, server, options), relay_and_cut());
    CHECK(link.client.transport() == transport::rdma);
    co_await check_alive(link);
  }
}

CONFORMANCE_CASE("if the handshake's last packet is lost, the client's first message stands in") {
  listener server = must(co_await listen("rdma://10.77.0.1:0", usual_options()));
  queue_pair client = must(co_await prepare_connection(server.local_address(), usual_options()));
  const region near = must(client.domain().allocate(8));
  auto connect_and_send = [&]() -> task<> {
    must(co_await client.establish());
    // From now on only the client's packets cross, so the listener can't repeat its reply.
    output_of("tc qdisc add dev roce0 root netem loss 100%");
    output_of("tc qdisc del dev roce1 root");
    static_cast<void>(co_await client.send(near));
  };
  auto accept = [&]() -> task<> {
    connection_request request = must(co_await server.next_request());
    queue_pair accepted = must(request.prepare());
    const region far = must(accepted.domain().allocate(8));
    const receive_request receive = co_await posted_receive(accepted, far);
    output_of("tc qdisc add dev roce1 root netem loss 100%");
    const result<void> established = co_await with_timeout(10s, accepted.establish());
    output_of("tc qdisc del dev roce0 root");
    must(established);
  };
  co_await when_all(connect_and_send(), accept());
}

}  // namespace
}  // namespace adverb::test
