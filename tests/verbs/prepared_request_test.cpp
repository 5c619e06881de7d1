#include <cstring>

#include "support/connection.hpp"
#include "support/device_tap.hpp"

namespace adverb::test {
namespace {

CONFORMANCE_CASE("a prepared request shows what it was laid out with") {
  connection link = co_await connected();
  const std::vector<registered_slice> list{link.local.slice(8, 100), link.local.slice(500, 7)};
  const send_request write = link.client.prepare_write(list, link.remote.slice(16, 200));
  CHECK(write.size() == 1);
  CHECK(write.post_count() == 1);
  CHECK_FALSE(write.in_flight());

  const send_work_request step = write[0];
  CHECK(step.id() == 0);
  CHECK(step.opcode() == opcode::write);
  CHECK(step.flags() == send_flags::none);
  CHECK_FALSE(step.immediate().has_value());
  CHECK_FALSE(step.completion().has_value());
  CHECK(step.element_count() == 2);
  CHECK(step.sge(1).address() == list[1].address());
  CHECK(step.sge(1).length() == 7);
  CHECK(step.sge(1).local_key() == link.local.native_handle(link.client.device())->lkey);
  CHECK(step.rdma().remote_address() == link.remote.address() + 16);
  CHECK(step.rdma().remote_key() == link.remote.key());

  step.rdma().set_remote_address(4096);
  step.rdma().set_remote_key(77);
  CHECK(step.native_handle()->opcode == IBV_WR_RDMA_WRITE);
  CHECK(step.native_handle()->wr.rdma.remote_addr == 4096);
  CHECK(step.native_handle()->wr.rdma.rkey == 77);

  CHECK(link.client.prepare_send(list)[0].opcode() == opcode::send);
  CHECK(link.client.prepare_read(link.local, link.remote)[0].opcode() == opcode::read);
  CHECK(link.client.prepare_recv(list)[0].opcode() == opcode::recv);
  CHECK(link.client.prepare_recv(list)[0].element_count() == 2);
}

CONFORMANCE_CASE("an index out of range, or a member that the opcode has no use for, throws") {
  connection link = co_await connected();
  send_request send = link.client.prepare_send(link.local);
  const send_request read = link.client.prepare_read(link.local, link.remote);
  CHECK_THROWS_AS(send[1], exception);
  CHECK_THROWS_AS(static_cast<void>(send[0].sge(1)), exception);
  CHECK_THROWS_AS(send.set_post_count(0), exception);
  CHECK_THROWS_AS(send.set_post_count(2), exception);
  CHECK_THROWS_AS(static_cast<void>(send[0].rdma()), exception);
  CHECK_THROWS_AS(send[0].set_addend(1), exception);
  CHECK_THROWS_AS(read[0].set_compare_swap(1, 2), exception);
  CHECK_THROWS_AS(read[0].set_immediate(1), exception);
  CHECK_THROWS_AS(send.append(link.server.prepare_send(link.target)), exception);
}

CONFORMANCE_CASE("each run of a request uses its fields as they are then") {
  connection link = co_await connected();
  const region second = must(link.client.domain().allocate(kib));
  const region far = must(link.server.domain().allocate(kib, any_access));
  fill(link.local.bytes(), 1);
  fill(second.bytes(), 2);
  send_request write = link.client.prepare_write(link.local.slice(0, 1000), link.remote);

  for (std::uint64_t i = 0; i < 4; ++i) {
    write[0].set_id(~i);
    write[0].rdma().set_remote_address(link.remote.address() + (i * 1000));
    const work_completion done = must(co_await write.execute());
    CHECK(done.id() == ~i);
    CHECK(write[0].completion()->id() == ~i);
  }

  write[0].sge(0).set(second.slice(0, 20));
  write[0].rdma().set(link.remote.slice(4000, 20));
  must(co_await write.execute());

  write[0].sge(0).set_address(link.local.slice(0, 0).address());
  write[0].sge(0).set_length(300);
  write[0].sge(0).set_local_key(link.local.native_handle(link.client.device())->lkey);
  write[0].rdma().set_remote_address(far.slice(0, 0).address());
  write[0].rdma().set_remote_key(must(link.server.describe(far)).key());
  const work_completion raw = must(co_await write.execute());
  CHECK(raw.byte_length() == 300);

  write[0].sge(0).set_length(0);
  const work_completion empty = must(co_await write.execute());
  CHECK(empty.byte_length() == 0);

  must(co_await link.client.flush(link.remote));
  for (std::uint64_t i = 0; i < 4; ++i) CHECK(holds(link.target.slice(i * 1000, 1000).bytes(), 1));
  CHECK(holds(link.target.slice(4000, 20).bytes(), 2));
  CHECK(is_zero(link.target.bytes().subspan(4020)));
  CHECK(holds(far.bytes().first(300), 1));
  CHECK(is_zero(far.bytes().subspan(300)));
}

CONFORMANCE_CASE("a key to invalidate switches the opcode, and needs a device that can do that") {
  connection link = co_await connected();
  receive_request receive = co_await posted_receive(link.server, link.target);
  send_request send = link.client.prepare_send(link.local.slice(0, 8));
  send[0].set_immediate(1);
  send[0].set_invalidated_key(0x1234);
  CHECK(send[0].opcode() == opcode::send_with_invalidate);
  CHECK(send[0].invalidated_key() == 0x1234);
  CHECK_FALSE(send[0].immediate().has_value());
  if (!link.can().remote_invalidation) must_fail(co_await send.execute(), errc::unsupported);

  send[0].set_invalidated_key(std::nullopt);
  CHECK_FALSE(send[0].invalidated_key().has_value());
  must(co_await send.execute());
  const work_completion plain = must(co_await receive.completion());
  CHECK_FALSE(has(plain.flags(), completion_flags::with_invalidate));
  send_request write = link.client.prepare_write(link.local, link.remote);
  CHECK(thrown_by([&] { write[0].set_invalidated_key(1); }) == errc::invalid_argument);
}

CONFORMANCE_CASE("flags reach the device, and setting an immediate switches the opcode") {
  connection link = co_await connected();
  const device_tap tap{link.client};
  receive_request receive = co_await posted_receive(link.server, link.target);
  send_request send = link.client.prepare_send(link.local.slice(0, 8));

  send[0].set_immediate(0xa1b2c3d4);
  CHECK(send[0].opcode() == opcode::send_with_immediate);
  CHECK(send[0].immediate() == 0xa1b2c3d4);
  if (link.can().immediate_data) {
    must(co_await send.execute());
    const work_completion received = must(co_await receive.completion());
    CHECK(received.immediate() == 0xa1b2c3d4);
    must(receive.post());
    co_await yield();
  } else {
    must_fail(co_await send.execute(), errc::unsupported);
  }

  send[0].set_immediate(std::nullopt);
  send[0].set_flags(send_flags::fence | send_flags::solicited);
  CHECK(send[0].opcode() == opcode::send);
  CHECK(send[0].flags() == (send_flags::fence | send_flags::solicited));
  must(co_await send.execute());
  const work_completion plain = must(co_await receive.completion());
  CHECK_FALSE(plain.immediate().has_value());
  CHECK(tap.chains.back().back().fenced);
  CHECK(tap.chains.back().back().solicited);
}

CONFORMANCE_CASE("prepared atomics take new operands and a new target") {
  connection link = co_await connected();
  const registered_slice old = link.local.slice(0, 8);
  send_request add = link.client.prepare_fetch_add(old, link.remote.slice(0, 8), 5);
  send_request swap = link.client.prepare_compare_swap(old, link.remote.slice(0, 8), 12, 40);
  if (!link.can().atomics) {
    must_fail(co_await add.execute(), errc::unsupported);
    must_fail(swap.post(), errc::unsupported);
    co_return;
  }
  std::vector<std::uint64_t> seen;
  auto run = [&](send_request& request) -> task<> {
    const work_completion done = must(co_await request.execute());
    CHECK(done.opcode() == request[0].opcode());
    CHECK(done.byte_length() == 8);
    std::memcpy(&seen.emplace_back(), old.bytes().data(), 8);
  };
  co_await run(add);
  add[0].set_addend(7);
  co_await run(add);
  co_await run(swap);
  swap[0].set_compare_swap(40, 41);
  co_await run(swap);
  co_await run(add);
  add[0].rdma().set(link.remote.slice(8, 8));
  co_await run(add);
  CHECK(seen == std::vector<std::uint64_t>{0, 5, 12, 40, 41, 0});
}

CONFORMANCE_CASE("a request in flight refuses every change, and a second post") {
  connection link = co_await connected();
  send_request write = link.client.prepare_write(link.local, link.remote);
  const scatter_gather_element element = write[0].sge(0);
  const rdma_target target = write[0].rdma();
  must(write.post());
  CHECK(write.in_flight());

  const std::vector<std::function<void()>> changes{
      [&] { write[0].set_id(1); },
      [&] { write[0].set_flags(send_flags::fence); },
      [&] { write[0].set_immediate(1); },
      [&] { element.set(link.local); },
      [&] { element.set_address(1); },
      [&] { element.set_length(1); },
      [&] { element.set_local_key(1); },
      [&] { target.set(link.remote); },
      [&] { target.set_remote_address(1); },
      [&] { target.set_remote_key(1); },
      [&] { write.set_post_count(1); },
      [&] { write.append(link.client.prepare_send(link.local)); },
      [&] { link.client.prepare_send(link.local).append(std::move(write)); }};
  for (const auto& change : changes) CHECK(thrown_by(change) == errc::invalid_state);
  must_fail(write.post(), errc::invalid_state);
  must_fail(co_await write.execute(), errc::invalid_state);

  const work_completion done = must(co_await write.completion());
  CHECK(done.byte_length() == link.local.size());
  CHECK_FALSE(write.in_flight());
}

CONFORMANCE_CASE("a post has one result, for one waiter, however late it comes for it") {
  connection link = co_await connected();
  send_request read = link.client.prepare_read(link.local, link.remote);
  must_fail(co_await read.completion(), errc::invalid_state);

  must(read.post());
  auto [first, second] = co_await when_all(as_task(read.completion()), as_task(read.completion()));
  must(first);
  must_fail(second, errc::invalid_state);

  must(read.post());
  send_request moved = std::move(read);
  co_await eventually([&] { return !moved.in_flight(); });
  must(co_await moved.completion());
  must_fail(co_await moved.completion(), errc::invalid_state);
}

CONFORMANCE_CASE("a wrong field is reported at the post, and can be put right") {
  connection link = co_await connected();
  send_request write = link.client.prepare_write(link.local, link.remote.slice(0, 8));
  must_fail(write.post(), {errc::length_mismatch, errc::out_of_range});
  write[0].rdma().set(link.remote.slice(1, link.remote.size()));
  must_fail(co_await write.execute(), errc::out_of_range);
  write[0].rdma().set(link.remote);
  write[0].sge(0).set(link.target);
  must_fail(co_await write.execute(), errc::local_access);
  write[0].sge(0).set(link.local);
  write[0].set_flags(send_flags::inline_data);
  must_fail(co_await write.execute(), errc::too_large);
  CHECK_FALSE(write.in_flight());
  write[0].set_flags(send_flags::none);
  must(co_await write.execute());
}

CONFORMANCE_CASE("a chain runs in order with one doorbell, up to its post count") {
  connection link = co_await connected();
  const device_tap tap{link.client};
  fill(link.local.slice(0, 1000).bytes(), 7);
  send_request chain = link.client.prepare_write(link.local.slice(0, 1000), link.remote);
  chain.append(link.client.prepare_read(link.local.slice(2000, 1000), link.remote));
  chain.append(link.client.prepare_send(link.local.slice(0, 10)));
  for (std::size_t i = 0; i < 3; ++i) chain[i].set_id(10 + i);
  CHECK(chain.size() == 3);
  CHECK(chain.post_count() == 3);

  chain.set_post_count(2);
  const work_completion shortened = must(co_await chain.execute());
  CHECK(shortened.id() == 11);
  CHECK(holds(link.local.slice(2000, 1000).bytes(), 7));
  CHECK(chain[0].completion()->opcode() == opcode::write);
  CHECK_FALSE(chain[2].completion().has_value());

  receive_request receive = co_await posted_receive(link.server, link.target.slice(4000, 10));
  chain.set_post_count(3);
  const work_completion whole = must(co_await chain.execute());
  must(co_await receive.completion());
  CHECK(whole.id() == 12);
  CHECK(tap.calls == "ss");
  CHECK(tap.posted_count() == 5);
}

CONFORMANCE_CASE("a chain of receives gives each message its own completion") {
  connection link = co_await connected();
  fill(link.local.bytes(), 8);
  receive_request chain = link.server.prepare_recv(link.target.slice(0, 100));
  for (std::uint64_t i = 1; i < 3; ++i) {
    chain.append(link.server.prepare_recv(link.target.slice(i * 100, 100)));
    chain[i].set_id(i);
  }
  must(chain.post());
  co_await yield();
  for (std::uint64_t i = 0; i < 3; ++i) must(co_await link.client.send(link.local.slice(0, i + 1)));
  const work_completion last = must(co_await chain.completion());
  CHECK(last.id() == 2);
  for (std::uint64_t i = 0; i < 3; ++i) {
    CHECK(chain[i].completion()->id() == i);
    CHECK(chain[i].completion()->byte_length() == i + 1);
    CHECK(holds(link.target.slice(i * 100, i + 1).bytes(), 8));
  }
}

CONFORMANCE_CASE("a chain may be longer than its queue is deep") {
  connection link = co_await connected(64 * kib, with_depth(4));
  const device_tap tap{link.client};
  send_request chain = link.client.prepare_write(link.local.slice(0, kib), link.remote);
  for (std::uint64_t at = kib; at < 64 * kib; at += kib) {
    chain.append(link.client.prepare_write(link.local.slice(at, kib), link.remote.slice(at, kib)));
  }
  REQUIRE(chain.size() > link.client.limits().send_depth);
  for (std::size_t run = 0; run < 2; ++run) {
    fill(link.local.bytes(), run);
    must(co_await chain.execute());
    must(co_await link.client.flush(link.remote));
    CHECK(holds(link.target.bytes(), run));
  }
  CHECK(tap.refused_posts == 0);
}

CONFORMANCE_CASE("a chain that fails gives its first failure, with that work request's id") {
  connection link = co_await connected();
  send_request chain = link.client.prepare_read(link.local.slice(0, 10), link.remote);
  chain.append(link.client.prepare_read(link.local.slice(0, 20), link.remote));
  chain.append(link.client.prepare_read(link.local.slice(0, 30), link.remote));
  for (std::size_t i = 0; i < 3; ++i) chain[i].set_id(i);
  chain[1].rdma().set_remote_key(~link.remote.key());

  const error failure =
      error_of(co_await chain.execute(), {errc::remote_access, errc::disconnected});
  const auto failed = attached<work_completion>(failure);
  // The peer may end the connection before it has answered the first.
  CHECK(failed.id() == (chain[0].completion() ? 1 : 0));
  CHECK(failed.byte_length() == 10 * (failed.id() + 1));
  CHECK_FALSE(chain[1].completion().has_value());
  CHECK_FALSE(chain.in_flight());
  must_fail(chain.post(), errc::disconnected);
}

}  // namespace
}  // namespace adverb::test
