#include <poll.h>

#include <atomic>
#include <thread>

#include "support/connection.hpp"
#include "support/small_completion_queues.hpp"

namespace adverb::test {
namespace {

// These need a device with asynchronous events, which the built-in one is not.

/// Overruns the client's completion queue behind the library's back, without a turn of the reactor.
void overrun_completion_queue(const connection& link) {
  ibv_qp* const native = link.client.native_handle();
  ibv_send_wr write{
      .wr_id = ~std::uint64_t{0}, .opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED};
  write.wr.rdma = {link.remote.address(), link.remote.key()};
  for (int i = 0; i < 4 * native->send_cq->cqe; ++i) {
    ibv_send_wr* refused = nullptr;
    // The queue may be full, and in the end the queue pair has failed.
    static_cast<void>(ibv_post_send(native, &write, &refused));
    std::this_thread::sleep_for(2ms);
  }
}

bool has_unread_event(const device& on) {
  pollfd events{.fd = on.native_handle()->async_fd, .events = POLLIN};
  return ::poll(&events, 1, 0) == 1;
}

CONFORMANCE_CASE("a fault that only an asynchronous event tells of ends its connection alone") {
  const small_completion_queues lowered{8};
  connection link = co_await connected(8, with_depth(4));
  connection bystander = co_await connected(8, with_depth(4));
  receive_request receive = co_await posted_receive(link.client, link.local);
  overrun_completion_queue(link);
  CHECK(has_unread_event(link.client.device()));

  must_fail(co_await receive.completion(), errc::disconnected);
  must_fail(link.client.status(), {errc::device_failure, errc::disconnected});
  co_await check_alive(bystander);
  CHECK_FALSE(has_unread_event(link.client.device()));
}

CONFORMANCE_CASE("an event that another reactor reads reaches the connection's owner") {
  const small_completion_queues lowered{8};
  connection link = co_await connected(8, with_depth(4));
  receive_request receive = co_await posted_receive(link.client, link.local);
  std::atomic<bool> watching = false;
  auto watch_device = [&](std::stop_token stop) -> task<> {
    connection own = co_await connected(8, with_depth(4));
    watching = true;
    co_await eventually([&] { return stop.stop_requested(); });
    co_await check_alive(own);
  };
  std::jthread other{[&](std::stop_token stop) { run([&] { return watch_device(stop); }); }};
  co_await eventually([&] { return watching.load(); });

  overrun_completion_queue(link);
  while (has_unread_event(link.client.device())) std::this_thread::sleep_for(1ms);
  must_fail(co_await receive.completion(), errc::disconnected);
  must_fail(link.client.status(), {errc::device_failure, errc::disconnected});
}

}  // namespace
}  // namespace adverb::test
