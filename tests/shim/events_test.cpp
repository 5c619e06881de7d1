#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>

#include "shim/raw_verbs.hpp"

namespace adverb::test {
namespace {

bool becomes_readable(int fd, int milliseconds = 20'000) {
  pollfd watched{.fd = fd, .events = POLLIN};
  return ::poll(&watched, 1, milliseconds) == 1;
}

PLAIN_CONFORMANCE_CASE("injected events make async_fd readable, and come in order") {
  const raw_device device{"rxe0"};
  const raw_device other{"rxe1"};
  const std::array types{IBV_EVENT_PORT_ERR, IBV_EVENT_PORT_ACTIVE, IBV_EVENT_DEVICE_FATAL};
  for (const ibv_event_type type : types) CHECK(shim::inject_async_event("rxe0", type) >= 1);
  for (const ibv_event_type type : types) {
    REQUIRE(becomes_readable(device.context->async_fd));
    ibv_async_event event{};
    REQUIRE(ibv_get_async_event(device.context.get(), &event) == 0);
    CHECK(event.event_type == type);
    CHECK(event.element.port_num == 1);
    ibv_ack_async_event(&event);
  }
  CHECK_FALSE(becomes_readable(device.context->async_fd, 50));
  CHECK_FALSE(becomes_readable(other.context->async_fd, 0));
}

struct taken_event {
  rdma_cm_event event;
  int error;
};

/// An id with a channel of its own.
struct raw_id {
  raw_id() {
    ::fcntl(channel->fd, F_SETFL, O_NONBLOCK);
    rdma_cm_id* made = nullptr;
    rdma_create_id(channel.get(), &made, nullptr, RDMA_PS_TCP);
    id = own(made, rdma_destroy_id);
  }

  void listen() const {
    sockaddr_in address{.sin_family = AF_INET};
    ::inet_pton(AF_INET, "10.77.0.1", &address.sin_addr);
    REQUIRE(rdma_bind_addr(id.get(), reinterpret_cast<sockaddr*>(&address)) == 0);
    REQUIRE(rdma_listen(id.get(), 4) == 0);
  }

  [[nodiscard]] taken_event next() const {
    REQUIRE(becomes_readable(channel->fd));
    rdma_cm_event* event = nullptr;
    REQUIRE(rdma_get_cm_event(channel.get(), &event) == 0);
    const taken_event copy{*event, errno};
    rdma_ack_cm_event(event);
    return copy;
  }

  /// From the other device.
  void connect_to(const raw_id& listener) const {
    sockaddr_in source{.sin_family = AF_INET};
    ::inet_pton(AF_INET, "10.77.0.2", &source.sin_addr);
    REQUIRE(rdma_resolve_addr(id.get(), reinterpret_cast<sockaddr*>(&source),
                              rdma_get_local_addr(listener.id.get()), 5000) == 0);
    REQUIRE(next().event.event == RDMA_CM_EVENT_ADDR_RESOLVED);
    REQUIRE(rdma_resolve_route(id.get(), 5000) == 0);
    REQUIRE(next().event.event == RDMA_CM_EVENT_ROUTE_RESOLVED);
    rdma_conn_param parameters{.private_data = "hello", .private_data_len = 5, .qp_num = 99};
    REQUIRE(rdma_connect(id.get(), &parameters) == 0);
  }

  std::unique_ptr<rdma_event_channel, void (*)(rdma_event_channel*)> channel{
      rdma_create_event_channel(), rdma_destroy_event_channel};
  raw<rdma_cm_id> id{nullptr, nullptr};
};

PLAIN_CONFORMANCE_CASE("an injected rdma_cm event wakes listeners or connections") {
  const shim::call_log log;
  const raw_id server;
  server.listen();
  CHECK(shim::inject_cm_event(shim::cm_ids::listeners, RDMA_CM_EVENT_ADDR_CHANGE) == 1);
  const rdma_cm_event first = server.next().event;
  CHECK(first.event == RDMA_CM_EVENT_ADDR_CHANGE);
  CHECK(first.id == server.id.get());

  const raw_id client;
  client.connect_to(server);
  CHECK(log.calls(shim::verb::resolve_route).size() == 1);
  CHECK(shim::inject_cm_event(shim::cm_ids::connections, RDMA_CM_EVENT_UNREACHABLE, -EIO) == 1);
  const rdma_cm_event second = client.next().event;
  CHECK(second.id == client.id.get());
  CHECK(second.status == -EIO);
  // One that is never taken goes with its id.
  CHECK(shim::inject_cm_event(shim::cm_ids::listeners, RDMA_CM_EVENT_ADDR_CHANGE) == 1);
}

PLAIN_CONFORMANCE_CASE("the next accept fails, and the next rejection is rewritten") {
  const raw_id server;
  server.listen();
  const raw_id client;
  client.connect_to(server);
  const raw<rdma_cm_id> request = own(server.next().event.id, rdma_destroy_id);
  const shim::next_accept_fails failure{ENOMEM};
  CHECK_FALSE(failure.happened());
  const int error = rdma_accept(request.get(), nullptr) != 0 ? errno : 0;
  CHECK(error == ENOMEM);
  CHECK(failure.happened());

  const shim::next_cm_event rewritten{
      RDMA_CM_EVENT_REJECTED,
      {.type = RDMA_CM_EVENT_CONNECT_ERROR, .status = -1, .error = EIO, .no_private_data = true}};
  REQUIRE(rdma_reject(request.get(), "no", 2) == 0);
  const taken_event seen = client.next();
  CHECK(rewritten.happened());
  CHECK(seen.event.event == RDMA_CM_EVENT_CONNECT_ERROR);
  CHECK(seen.event.status == -1);
  CHECK(seen.error == EIO);
  CHECK(seen.event.param.conn.private_data_len == 0);
}

PLAIN_CONFORMANCE_CASE("a dropped request is neither seen nor answered") {
  const raw_id server;
  server.listen();
  const shim::next_cm_event dropped{RDMA_CM_EVENT_CONNECT_REQUEST, {.drop = true}};
  const raw_id client;
  client.connect_to(server);
  REQUIRE(becomes_readable(server.channel->fd));
  rdma_cm_event* event = nullptr;
  const int error = rdma_get_cm_event(server.channel.get(), &event) != 0 ? errno : 0;
  CHECK(error == EAGAIN);
  CHECK(dropped.happened());
  CHECK_FALSE(becomes_readable(client.channel->fd, 200));
}

PLAIN_CONFORMANCE_CASE("with a zero GUID, ids get no device, and resolving an address aborts") {
  const shim::scoped_settings settings{"rxe0", {.zero_guid = true}};
  const raw_device device{"rxe0"};
  ibv_device_attr attributes{};
  REQUIRE(ibv_query_device(device.context.get(), &attributes) == 0);
  CHECK(attributes.node_guid == 0);
  CHECK(ibv_get_device_guid(device.context->device) == 0);

  const raw_id server;
  server.listen();
  CHECK(server.id->verbs == nullptr);
  const raw_id client;
  client.connect_to(server);
  CHECK(own(server.next().event.id, rdma_destroy_id)->verbs == nullptr);
  check_aborts("node GUID is 0", [&] {
    const shim::scoped_settings source{"rxe1", {.zero_guid = true}};
    raw_id{}.connect_to(server);
  });
}

}  // namespace
}  // namespace adverb::test
