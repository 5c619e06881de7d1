#include <bit>

#include "fabric.hpp"
#include "shim/nic_shim.hpp"

namespace adverb::test {
namespace {

std::vector<std::size_t> sizes_of_queues(const shim::call_log& log, std::string_view device) {
  std::vector<std::size_t> sizes;
  for (const shim::call& each : log.calls(shim::verb::create_cq)) {
    if (each.device == device) sizes.push_back(each.size);
  }
  return sizes;
}

CONFORMANCE_CASE("completion queues have one entry less than a power of two, and grow") {
  const shim::scoped_settings rounding{{.round_sizes = true}};
  const shim::call_log log;
  std::vector<connection> links;
  while (links.size() < 3) links.push_back(co_await connected(8, with_depth(1000)));
  const std::vector<std::size_t> expected{4095, 16383};
  CHECK(sizes_of_queues(log, "rxe0") == expected);
  CHECK(links.front().server.native_handle()->send_cq->cqe == 4095);
}

CONFORMANCE_CASE("a completion queue that is refused is asked for at half the size") {
  const shim::scoped_settings short_of_memory{{.largest_cq = 1500}};
  const shim::call_log log;
  connection link = co_await connected();
  const std::vector<std::size_t> expected{4095, 2047, 1023};
  CHECK(sizes_of_queues(log, "rxe0") == expected);
  co_await check_alive(link);
}

CONFORMANCE_CASE("a deep send queue gives up inline bytes with a word, and other errors end it") {
  const log_capture logged;
  {
    const shim::scoped_settings small{{.send_queue_blocks = 512}};
    const connection link = co_await connected(8, with_depth(128));
    CHECK(link.client.limits().max_inline_bytes == 48);
    CHECK(count_logged(logged, "has room for only 48 inline bytes") == 2);
  }
  const shim::scoped_settings refusing{{.queue_pair_error = EOPNOTSUPP}};
  const device on = device_named("rxe0");
  const shim::call_log log;
  const result<queue_pair> refused = co_await queue_pair::create(on);
  CHECK_FALSE(refused.has_value());
  CHECK(log.calls(shim::verb::create_qp).size() == 1);
}

CONFORMANCE_CASE("each reactor's queue pairs share a thread domain of its own") {
  const shim::scoped_settings threads{{.thread_domains = true}};
  connection first = co_await connected();
  const connection second = co_await connected();
  const ibv_td* const own = shim::thread_domain_of(first.client.native_handle());
  CHECK(own != nullptr);
  CHECK(shim::thread_domain_of(second.client.native_handle()) == own);

  const reactor_group other{{.count = 1, .reactor = default_options()}};
  const auto use = [own]() -> task<> {
    connection link = co_await connected();
    CHECK(shim::thread_domain_of(link.client.native_handle()) != nullptr);
    CHECK(shim::thread_domain_of(link.client.native_handle()) != own);
    co_await check_alive(link);
  };
  must(co_await run_on(other[0], use));
  co_await check_alive(first);
}

/// Soft-RoCE takes 7 retries to mean for ever, so a cut alone would not show this.
CONFORMANCE_CASE(
    "a channel's retries last for most of its liveness limit, unless options are set") {
  const front_end management;
  const auto retry_time = [](channel_options options) -> task<duration> {
    channel_listener server = must(co_await channel::listen(front_end::address, options));
    const shim::call_log log;
    const channel_pair link = co_await channels_to(server, options);
    const ibv_qp_attr last = log.calls(shim::verb::modify_qp).back().attributes;
    co_return last.retry_cnt * 4096ns * (1 << last.timeout);
  };
  const duration usual = co_await retry_time({});
  CHECK((usual > 7s && usual < 10s));
  const duration patient = co_await retry_time({.liveness_limit = 60s});
  CHECK(patient > 42s);
  const duration chosen = co_await retry_time({.connection = {.ack_timeout = 10ms}});
  CHECK(chosen < 200ms);
}

}  // namespace
}  // namespace adverb::test
