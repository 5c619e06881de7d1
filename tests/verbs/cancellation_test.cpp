#include "support/connection.hpp"
#include "support/device_tap.hpp"

namespace adverb::test {
namespace {

queue_pair_options with_grace(duration grace, std::uint32_t depth = 128) {
  queue_pair_options options = with_depth(depth);
  options.grace_period = grace;
  return options;
}

CONFORMANCE_CASE(
    "an operation stopped before it is posted is cancelled, and the peer sees nothing") {
  connection link = co_await connected();
  const device_tap tap{link.client};
  fill(link.local.bytes(), 1);
  send_request write = link.client.prepare_write(link.local, link.remote);
  std::vector<task<outcome>> work;
  work.push_back(as_task(link.client.send(link.local)));
  work.push_back(as_task(link.client.recv(link.local)));
  work.push_back(as_task(link.client.read(link.local, link.remote)));
  work.push_back(as_task(link.client.write(link.local, link.remote)));
  work.push_back(as_task(write.execute()));
  for (task<outcome>& each : work) {
    must_fail(co_await stopped_at_once(std::move(each)), errc::cancelled);
  }
  CHECK_FALSE(write.in_flight());
  CHECK(tap.calls.empty());
  co_await check_alive(link);
  CHECK(is_zero(link.target.bytes()));
}

CONFORMANCE_CASE("a task that was already stopped posts nothing") {
  connection link = co_await connected();
  const device_tap tap{link.client};
  send_request write = link.client.prepare_write(link.local, link.remote);
  auto body = [&](scope& self) -> task<> {
    self.request_stop();
    must_fail(co_await link.client.write(link.local, link.remote), errc::cancelled);
    must_fail(co_await link.client.recv(link.local), errc::cancelled);
    must_fail(co_await write.execute(), errc::cancelled);
    must_fail(co_await link.client.wait_closed(), errc::cancelled);
  };
  co_await with_scope(body);
  co_await yield();
  CHECK(tap.calls.empty());
  co_await check_alive(link);
}

CONFORMANCE_CASE("an operation that times out behind a full queue is unlinked, and others go on") {
  connection link = co_await connected(64 * kib, with_depth(1));
  fill(link.local.bytes(), 1);
  device_tap tap{link.client};
  tap.hold_completions();
  std::vector<send_request> fillers;
  for (std::uint32_t i = 0; i <= link.client.limits().send_depth; ++i) {
    fillers.push_back(link.client.prepare_write(link.local.slice(0, 8), link.remote));
    must(fillers.back().post());
  }
  must_fail(co_await with_timeout(5ms, as_task(link.client.write(link.local, link.remote))),
            errc::timed_out);
  tap.release_all();
  for (send_request& each : fillers) must(co_await each.completion());
  must(co_await link.client.flush(link.remote));
  CHECK(is_zero(link.target.bytes().subspan(8)));
}

CONFORMANCE_CASE("a timed-out wait for a completion loses no message, and keeps the connection") {
  connection link = co_await connected(64 * kib, with_grace(1ms));
  fill(link.local.bytes(), 2);
  receive_request receive = co_await posted_receive(link.server, link.target);
  for (int i = 0; i < 3; ++i) {
    must_fail(co_await with_timeout(2ms, as_task(receive.completion())), errc::timed_out);
    CHECK(receive.in_flight());
  }
  must(co_await link.client.send(link.local));
  must(co_await receive.completion());
  CHECK(holds(link.target.bytes(), 2));
}

CONFORMANCE_CASE("a stopped wait for a send's completion starts no grace period") {
  connection link = co_await connected(64 * kib, with_grace(1ms));
  device_tap tap{link.client};
  tap.hold_completions();
  send_request read = link.client.prepare_read(link.local, link.remote);
  must(read.post());
  must_fail(co_await stopped_after_posting(as_task(read.completion())), errc::cancelled);
  must(co_await sleep_for(20ms));
  CHECK(read.in_flight());
  tap.release_all();
  must(co_await read.completion());
}

CONFORMANCE_CASE("a posted operation that finishes in spite of a stop gives its result") {
  connection link = co_await connected();
  fill(link.target.bytes(), 3);
  send_request write = link.client.prepare_write(link.local, link.remote);
  device_tap tap{link.client};
  std::vector<task<outcome>> work;
  work.push_back(as_task(link.client.read(link.local, link.remote)));
  work.push_back(as_task(write.execute()));
  auto release_later = [&]() -> task<> {
    must(co_await sleep_for(10ms));
    tap.release_all();
  };
  for (task<outcome>& each : work) {
    tap.hold_completions();
    auto both = co_await when_all(stopped_after_posting(std::move(each)), release_later());
    must(std::get<0>(both));
  }
  CHECK(holds(link.local.bytes(), 3));
  co_await check_alive(link);
}

CONFORMANCE_CASE(
    "a stopped operation on a stuck queue ends the connection after the grace period") {
  for (const bool prepared : {false, true}) {
    CAPTURE(prepared);
    connection link = co_await connected(64 * kib, with_grace(30ms));
    device_tap tap{link.client};
    tap.hold_completions();
    receive_request bystander = co_await posted_receive(link.client, link.local.slice(0, 8));
    send_request write = link.client.prepare_write(link.local, link.remote);
    task<outcome> work = as_task(write.execute());
    if (!prepared) work = as_task(link.client.write(link.local, link.remote));

    const time_point began = now();
    must_fail(co_await stopped_after_posting(std::move(work)), errc::effect_unknown);
    CHECK(now() - began >= 30ms);
    must_fail(co_await bystander.completion(), errc::disconnected);
    tap.release_all();
    co_await check_ended(link.client);
    co_await check_ended(link.server);
  }
}

CONFORMANCE_CASE("a queue that makes progress outlasts the grace period") {
  constexpr duration grace = 300ms;
  connection link = co_await connected(64 * kib, with_grace(grace));
  device_tap tap{link.client};
  tap.hold_completions();
  std::vector<task<outcome>> reads;
  reads.reserve(12);
  for (int i = 0; i < 12; ++i) {
    reads.push_back(as_task(link.client.read(link.local.slice(0, 8), link.remote.slice(0, 8))));
  }
  event every_read_held;
  auto all_held = [&]() -> task<> {
    co_await eventually([&] { return tap.held() == 12; });
    every_read_held.set();
  };
  auto trickle = [&]() -> task<> {
    must(co_await every_read_held.wait());
    while (tap.held() > 0) {
      tap.release_one();
      must(co_await sleep_for(grace / 8));
    }
  };
  auto both = co_await when_all(when_any(when_all(std::move(reads)), all_held()), trickle());
  for (const outcome& each : std::get<0>(std::get<0>(both).results)) must(each);
  must(link.client.status());
}

CONFORMANCE_CASE("a stopped chain of which a part is posted runs to its end") {
  connection link = co_await connected(64 * kib, with_depth(2));
  const device_tap tap{link.client};
  send_request chain = link.client.prepare_write(link.local.slice(0, 8), link.remote);
  for (int i = 0; i < 50; ++i) {
    chain.append(link.client.prepare_write(link.local.slice(0, 8), link.remote));
  }
  must(co_await stopped_after_posting(as_task(chain.execute())));
  CHECK(tap.posted_count() == chain.size());
  co_await check_alive(link);
}

CONFORMANCE_CASE("a posted receive that is stopped ends the connection at once") {
  connection link = co_await connected(64 * kib, with_grace(1h));
  receive_request bystander = co_await posted_receive(link.server, link.target.slice(0, 8));
  must_fail(co_await stopped_after_posting(as_task(link.server.recv(link.target))),
            errc::cancelled);
  CHECK(link.server.native_handle() == nullptr);
  must_fail(co_await bystander.completion(), errc::disconnected);
  co_await check_ended(link.client);
}

CONFORMANCE_CASE("a stopped receive that was still waiting for a slot keeps the connection") {
  connection link = co_await connected(64 * kib, with_depth(1));
  std::vector<receive_request> fillers;
  for (std::uint32_t i = 0; i < link.client.limits().receive_depth; ++i) {
    fillers.push_back(link.client.prepare_recv(link.local));
    must(fillers.back().post());
  }
  must_fail(co_await with_timeout(2ms, as_task(link.client.recv(link.local))), errc::timed_out);
  co_await check_alive(link);
}

}  // namespace
}  // namespace adverb::test
