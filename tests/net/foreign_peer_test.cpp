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

}  // namespace
}  // namespace adverb::test
