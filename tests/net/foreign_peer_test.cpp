#include <arpa/inet.h>
#include <rdma/rdma_cma.h>

#include <thread>

#include "listening.hpp"

namespace adverb::test {
namespace {

/// Connects with librdmacm alone, asks for no READs in either direction, and waits for the end.
void connect_without_reads(const std::string& to) {
  const address server = must(address::parse(to));
  const rdma_addrinfo hints{.ai_port_space = RDMA_PS_TCP};
  rdma_addrinfo* route = nullptr;
  REQUIRE(rdma_getaddrinfo(std::string{server.host()}.c_str(),
                           std::to_string(server.port()).c_str(), &hints, &route) == 0);
  ibv_qp_init_attr queues{.cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_RC};
  rdma_cm_id* id = nullptr;
  REQUIRE(rdma_create_ep(&id, route, nullptr, &queues) == 0);
  rdma_freeaddrinfo(route);
  rdma_conn_param zeros{};
  CHECK(rdma_connect(id, &zeros) == 0);
  rdma_cm_event* end = nullptr;
  if (rdma_get_cm_event(id->channel, &end) == 0) rdma_ack_cm_event(end);
  rdma_destroy_ep(id);
}

CONFORMANCE_CASE("a READ from a peer that serves none is refused, where it would wait for ever") {
  listener server = co_await listening();
  const std::jthread peer{connect_without_reads, server.local_address()};
  queue_pair qp = must(co_await server.accept());
  const region memory = must(qp.domain().allocate(8, any_access));
  const remote_slice anywhere{4096, 8, 1};
  check_mentions(error_of(co_await qp.read(memory, anywhere), errc::unsupported),
                 "responder_resources");
  must_fail(co_await qp.fetch_add(anywhere, 1), errc::unsupported);
}

CONFORMANCE_CASE("a SEND with invalidate closes a memory window that the peer bound by itself") {
  connection link = co_await connected();
  REQUIRE(link.can().remote_invalidation);
  const device& on = link.server.device();
  const std::span<std::byte> memory = link.target.bytes();
  const std::unique_ptr<ibv_mw, int (*)(ibv_mw*)> window{
      ibv_alloc_mw(link.server.domain().native_handle(on), IBV_MW_TYPE_2), &ibv_dealloc_mw};
  REQUIRE(window != nullptr);
  const std::uint32_t key = ibv_inc_rkey(window->rkey);
  ibv_send_wr bind{.opcode = IBV_WR_BIND_MW};
  bind.bind_mw = {
      window.get(),
      key,
      {link.target.native_handle(on), link.remote.address(), 8, IBV_ACCESS_REMOTE_WRITE}};
  ibv_send_wr* refused = nullptr;
  // It is unsignalled, so the queue pair never learns of it.
  REQUIRE(ibv_post_send(link.server.native_handle(), &bind, &refused) == 0);
  receive_request bound = co_await posted_receive(link.client, link.local);
  must(co_await link.server.send(link.target.slice(0, 1)));
  must(co_await bound.completion());
  const remote_slice through_window{link.remote.address(), 8, key};
  fill(link.local.bytes().first(8), 1);
  must(co_await link.client.write(link.local.slice(0, 8), through_window));

  receive_request receive = co_await posted_receive(link.server, link.target.slice(8, 8));
  send_request send = link.client.prepare_send(link.local.slice(0, 8));
  send[0].set_invalidated_key(key);
  const work_completion sent = must(co_await send.execute());
  CHECK(sent.opcode() == opcode::send_with_invalidate);
  must(co_await receive.completion());
  fill(link.local.bytes().first(8), 2);
  must_fail(co_await link.client.write(link.local.slice(0, 8), through_window),
            {errc::remote_access, errc::disconnected});
  CHECK(holds(memory.first(8), 1));
}

}  // namespace
}  // namespace adverb::test
