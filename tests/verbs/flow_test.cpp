#include <map>

#include "support/connection.hpp"
#include "support/device_tap.hpp"
#include "support/small_completion_queues.hpp"

namespace adverb::test {
namespace {

queue_pair_options patient_with_depth(std::uint32_t depth) {
  queue_pair_options options = with_depth(depth);
  options.rnr_retry = rnr_retry_forever;
  return options;
}

CONFORMANCE_CASE("operations go out in the order they were awaited, through a full queue") {
  connection link = co_await connected(64 * kib, with_depth(2));
  const device_tap tap{link.client};
  const remote_slice cell = link.remote.slice(0, 200);
  // Each READ is followed by a fence, as a WRITE may otherwise overtake the fetching of its data.
  std::vector<task<outcome>> work;
  for (std::uint64_t i = 0; i < 50; ++i) {
    const registered_slice from = link.local.slice(i * 400, 200);
    fill(from.bytes(), i);
    work.push_back(as_task(link.client.write(from, cell, send_flags::fence)));
    work.push_back(as_task(link.client.read(link.local.slice((i * 400) + 200, 200), cell)));
  }
  const std::vector<outcome> outcomes = co_await when_all(std::move(work));
  for (const outcome& each : outcomes) must(each);
  for (std::uint64_t i = 0; i < 50; ++i) {
    CHECK(holds(link.local.slice((i * 400) + 200, 200).bytes(), i));
  }
  CHECK(tap.refused_posts == 0);
}

CONFORMANCE_CASE("a message received after a WRITE proves that the WRITE's data is there") {
  connection link = co_await connected(512 * kib);
  fill(link.local.bytes(), 1);
  receive_request receive = co_await posted_receive(link.server, {});
  send_request chain = link.client.prepare_write(link.local, link.remote);
  chain.append(link.client.prepare_send(registered_slice{}));
  must(chain.post());
  must(co_await receive.completion());
  CHECK(holds(link.target.bytes(), 1));
  must(co_await chain.completion());
}

CONFORMANCE_CASE("more READs than may be under way at once all complete") {
  queue_pair_options options = usual_options();
  options.outgoing_reads = 8;
  options.incoming_reads = 1;
  connection link = co_await connected(64 * kib, options);
  fill(link.target.bytes(), 2);
  std::vector<task<outcome>> reads;
  for (std::uint64_t at = 0; at < 64 * kib; at += kib) {
    reads.push_back(
        as_task(link.client.read(link.local.slice(at, kib), link.remote.slice(at, kib))));
  }
  const std::vector<outcome> outcomes = co_await when_all(std::move(reads));
  for (const outcome& each : outcomes) must(each);
  CHECK(holds(link.local.bytes(), 2));
}

CONFORMANCE_CASE(
    "a message waits for a late receive where it can, and blocks no READ of the peer") {
  connection link = co_await connected(256 * kib, patient_with_depth(8));
  const region shown = must(link.client.domain().allocate(kib, access::remote_read));
  const region copy = must(link.server.domain().allocate(kib, access::read_target));
  fill(shown.bytes(), 3);
  fill(link.local.bytes(), 4);
  send_request send = link.client.prepare_send(link.local);
  must(send.post());
  if (!link.can().receiver_not_ready_retry) {
    co_await check_ended(link.client);
    co_return;
  }
  must(co_await sleep_for(20ms));
  const remote_slice window = must(link.client.describe(shown));
  must(co_await link.server.read(copy, window));
  CHECK(holds(copy.bytes(), 3));
  CHECK(send.in_flight());

  must(co_await link.server.recv(link.target));
  must(co_await send.completion());
  CHECK(holds(link.target.bytes(), 4));
  co_await check_alive(link);
}

CONFORMANCE_CASE("a message that is delivered completes, though the one behind it has to wait") {
  connection link = co_await connected(64 * kib, patient_with_depth(8));
  receive_request receive = co_await posted_receive(link.server, link.target);
  send_request first = link.client.prepare_send(link.local.slice(0, 1));
  send_request second = link.client.prepare_send(link.local.slice(0, 2));
  must(first.post());
  if (link.can().receiver_not_ready_retry) must(second.post());
  must(co_await first.completion());
  must(co_await receive.completion());
  if (!link.can().receiver_not_ready_retry) co_return;
  REQUIRE(second.in_flight());
  const work_completion late = must(co_await receive.execute());
  must(co_await second.completion());
  CHECK(late.byte_length() == 2);
}

/// One end of a flood: many coroutines that each send one numbered message.
class flooder {
 public:
  static constexpr std::uint64_t messages = 500;

  explicit flooder(queue_pair& qp)
      : qp_(qp), memory_(must(qp.domain().allocate(2 * messages * message_bytes))) {
    for (std::uint64_t i = 0; i < messages; ++i) {
      fill(slot(i).bytes(), i);
      receives_.push_back(qp.prepare_recv(slot(messages + i)));
      must(receives_.back().post());
    }
  }

  task<> run() {
    std::vector<task<outcome>> sends;
    sends.reserve(messages);
    for (std::uint64_t i = 0; i < messages; ++i) sends.push_back(as_task(qp_.send(slot(i))));
    const std::vector<outcome> outcomes = co_await when_all(std::move(sends));
    for (std::uint64_t i = 0; i < messages; ++i) {
      must(outcomes[i]);
      must(co_await receives_[i].completion());
      CHECK(holds(slot(messages + i).bytes(), i));
    }
  }

 private:
  static constexpr std::uint64_t message_bytes = 200;

  registered_slice slot(std::uint64_t index) const {
    return memory_.slice(index * message_bytes, message_bytes);
  }

  queue_pair& qp_;
  region memory_;
  std::vector<receive_request> receives_;
};

CONFORMANCE_CASE("a thousand senders share send queues of 8, whose completions lag") {
  queue_pair_options options = with_depth(8);
  options.receive_depth = flooder::messages;
  connection link = co_await connected(1, options);
  co_await check_alive(link);
  device_tap tap{link.client};
  flooder near{link.client};
  flooder far{link.server};
  co_await yield();

  tap.hold_completions();
  std::size_t released = 0;
  auto lag = [&]() -> task<> {
    while (const auto slept = co_await sleep_for(100us)) {
      released += tap.held() > 0 ? 1U : 0U;
      tap.release_one();
      CHECK(tap.held() <= link.client.limits().send_depth);
    }
  };
  co_await when_any(when_all(near.run(), far.run()), lag());
  CHECK(released >= flooder::messages / link.client.limits().send_depth);
  CHECK(tap.posted_count() == flooder::messages);
  CHECK(tap.refused_posts == 0);
}

CONFORMANCE_CASE("receives beyond the queue's depth wait their turn, and are filled in order") {
  connection link = co_await connected(64 * kib, with_depth(2));
  const device_tap tap{link.server};
  std::vector<receive_request> receives;
  for (std::uint64_t i = 0; i < 20; ++i) {
    receives.push_back(link.server.prepare_recv(link.target.slice(i * 100, 100)));
    must(receives.back().post());
  }
  for (std::uint64_t i = 0; i < 20; ++i) {
    co_await yield();
    must(co_await link.client.send(link.local.slice(0, i)));
    const work_completion received = must(co_await receives[i].completion());
    CHECK(received.byte_length() == i);
  }
  CHECK(tap.refused_posts == 0);
}

CONFORMANCE_CASE("32 full connections that fail together overrun no small completion queue") {
  constexpr std::uint32_t depth = 4;
  const small_completion_queues lowered{63};
  const std::string at = address_under_test();
  listener server = must(co_await listen(at, with_depth(depth)));
  std::vector<connection> links;
  std::map<const ibv_cq*, std::uint32_t> slots;
  for (int i = 0; i <= 32; ++i) {
    connection link = co_await connected_to(server, 8, with_depth(depth));
    for (const queue_pair* end : {&link.client, &link.server}) {
      slots[end->native_handle()->send_cq] += end->limits().send_depth;
      slots[end->native_handle()->recv_cq] += end->limits().receive_depth;
    }
    links.push_back(std::move(link));
  }
  CHECK(slots.size() > 2);
  for (const auto& [queue, count] : slots) CHECK(count <= queue->cqe);

  std::vector<task<outcome>> work;
  for (connection& link : std::span{links}.subspan(1)) {
    const remote_slice wrong{link.remote.address(), 8, ~link.remote.key()};
    for (std::uint32_t i = 0; i < depth; ++i) {
      work.push_back(as_task(link.client.recv(link.local)));
      work.push_back(as_task(link.server.recv(link.target)));
      work.push_back(as_task(link.client.read(link.local, wrong)));
    }
  }
  const std::vector<outcome> outcomes = co_await when_all(std::move(work));
  for (const outcome& each : outcomes) must_fail(each, {errc::remote_access, errc::disconnected});
  co_await check_alive(links[0]);
}

CONFORMANCE_CASE("queues that no completion queue of the device could serve are too large") {
  const small_completion_queues lowered{63};
  const std::string at = address_under_test();
  const listener server = must(co_await listen(at, with_depth(4)));
  must_fail(co_await connect(server.local_address(), with_depth(64)), errc::too_large);
}

}  // namespace
}  // namespace adverb::test
