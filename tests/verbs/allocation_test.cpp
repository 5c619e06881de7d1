#include "support/connection.hpp"

namespace adverb::test {
namespace {

CONFORMANCE_CASE("operations, prepared requests and pools allocate nothing in steady state") {
  connection link = co_await connected();
  if (!frames_are_pooled && link.client.transport() != transport::rdma) {
    co_return skip("AddressSanitizer turns off the pool that the built-in device borrows from");
  }
  buffer_pool pool = must(buffer_pool::create(link.client.domain()));
  const registered_slice message = link.local.slice(0, 32);
  const registered_slice page = link.local.slice(4096, 4096);
  const remote_slice far_page = link.remote.slice(4096, 4096);
  const std::vector<registered_slice> list(2, message);
  send_request write = link.client.prepare_write(page, link.remote);
  receive_request receive = link.server.prepare_recv(link.target.slice(0, 64));
  send_request reply = link.server.prepare_send(link.target.slice(0, 64));

  constexpr std::uint64_t warm_up = 20;
  std::size_t before = 0;
  // `value()` in place of `must`, as a check may allocate.
  for (std::uint64_t round = 0; round < warm_up + 150; ++round) {
    if (round == warm_up) before = heap_allocations();
    receive.post().value();
    co_await yield();
    (co_await link.client.send(list)).value();
    (co_await receive.completion()).value();
    // Doorbells ring newest first, so this receive is with its device before the reply leaves.
    reply.post().value();
    (co_await link.client.recv(page)).value();
    (co_await reply.completion()).value();

    const pooled_buffer buffer = (co_await pool.acquire()).value();
    (co_await link.client.write(buffer, far_page)).value();
    (co_await link.client.read(page, far_page)).value();
    write[0].set_id(round);
    write[0].rdma().set(link.remote.slice(8192 + round, 4096));
    (co_await write.execute()).value();
    if (link.can().atomics) (co_await link.client.fetch_add(link.remote.slice(64, 8), 1)).value();
  }
  const std::size_t made = heap_allocations() - before;
  CHECK(made == 0);
}

}  // namespace
}  // namespace adverb::test
