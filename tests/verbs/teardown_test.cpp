#include <deque>
#include <memory>

#include "support/connection.hpp"
#include "support/device_tap.hpp"
#include "support/rare_state_counts.hpp"

namespace adverb::test {
namespace {

CONFORMANCE_CASE("closing fails all that is posted or waiting, once each, and tells the peer") {
  connection link = co_await connected(64 * kib, with_depth(2));
  device_tap tap{link.client};
  tap.hold_completions();
  receive_request at_peer = co_await posted_receive(link.server, link.target);
  std::vector<task<outcome>> work;
  for (int i = 0; i < 10; ++i) {
    work.push_back(as_task(link.client.read(link.local, link.remote)));
    work.push_back(as_task(link.client.recv(link.local)));
  }
  std::function<void()> close = [&] { link.client.abort(); };
  work.back() = interrupted(std::move(work.back()), close);
  const std::vector<outcome> outcomes = co_await when_all(std::move(work));
  for (const outcome& each : outcomes) must_fail(each, {errc::closed, errc::disconnected});

  must_fail(link.client.status(), errc::closed);
  link.client.abort();
  co_await check_ended(link.client);
  must_fail(co_await at_peer.completion(), errc::disconnected);
  must_fail(link.server.status(), errc::disconnected);
  CHECK(link.client.peer_address() == link.server.local_address());
}

CONFORMANCE_CASE("a queue pair may be destroyed or replaced under those who wait on it") {
  connection link = co_await connected();
  connection other = co_await connected();
  std::function<void()> replace = [&] { link.client = std::move(other.client); };
  auto [received, closed] = co_await when_all(
      interrupted(as_task(link.client.recv(link.local)), replace), link.client.wait_closed());
  must_fail(received, {errc::closed, errc::disconnected});
  must(closed);
  co_await check_ended(link.server);
  must(link.client.status());
}

CONFORMANCE_CASE("a queue pair may be destroyed under a bulk transfer") {
  queue_pair_options options = with_depth(4);
  options.bulk_piece_bytes = 64;
  connection link = co_await connected(64 * kib, options);
  const std::vector<transfer> parts(1, {link.local, link.remote});
  auto destroy = [&]() -> task<> {
    co_await yield();
    const queue_pair gone = std::move(link.client);
  };
  auto both = co_await when_all(link.client.read(parts), destroy());
  must_fail(std::get<0>(both), {errc::closed, errc::disconnected});
}

CONFORMANCE_CASE("an operation that starts after its handle has gone fails as closed") {
  connection link = co_await connected();
  buffer_pool pool = must(buffer_pool::create(link.client.domain()));
  auto destroy = [&]() -> task<> {
    const queue_pair connection_gone = std::move(link.client);
    const buffer_pool pool_gone = std::move(pool);
    co_return;
  };
  auto all = co_await when_all(destroy(), link.client.recv(link.local),
                               link.client.read(link.local, link.remote), pool.acquire());
  must_fail(std::get<1>(all), errc::closed);
  must_fail(std::get<2>(all), errc::closed);
  must_fail(std::get<3>(all), errc::closed);
}

CONFORMANCE_CASE("destroying a region that a bulk transfer has yet to reach ends the connection") {
  queue_pair_options options = with_depth(4);
  options.bulk_piece_bytes = 64;
  connection link = co_await connected(64 * kib, options);
  std::optional<region> doomed = must(link.client.domain().allocate(64 * kib));
  std::vector<transfer> parts(2, {link.local, link.remote});
  parts.back().local = *doomed;
  auto destroy = [&]() -> task<> {
    co_await yield();
    doomed.reset();
  };
  auto both = co_await when_all(link.client.write(parts), destroy());
  check_mentions(error_of(std::get<0>(both), errc::disconnected), "a region was destroyed");
}

CONFORMANCE_CASE("a message that arrived before the peer closed is still received") {
  connection link = co_await connected();
  fill(link.local.bytes(), 1);
  receive_request receive = co_await posted_receive(link.server, link.target);
  must(co_await link.client.send(link.local));
  // Only an acknowledged send says that the peer has the message.
  if (!link.can().acknowledged_sends) must(co_await link.client.flush(link.remote));
  link.client.abort();
  must(co_await link.server.wait_closed());
  must(co_await receive.completion());
  CHECK(holds(link.target.bytes(), 1));
}

CONFORMANCE_CASE("destroying a request in flight ends its connection first") {
  connection link = co_await connected();
  {
    const send_request idle = link.client.prepare_send(link.local);
    send_request finished = link.client.prepare_write(link.local, link.remote);
    must(co_await finished.execute());
  }
  must(link.client.status());
  {
    const receive_request receive = co_await posted_receive(link.client, link.local);
  }
  CHECK(link.client.native_handle() == nullptr);
  co_await check_ended(link.client);
  co_await check_ended(link.server);
}

CONFORMANCE_CASE(
    "destroying a region ends the connections that have a request on it, and no other") {
  const protection_domain shared = must(protection_domain::create());
  queue_pair_options options = usual_options();
  options.domain = &shared;
  connection reader = co_await connected(64 * kib, options);
  connection receiver = co_await connected(64 * kib, options);
  connection bystander = co_await connected(64 * kib, options);
  std::optional<region> doomed = must(shared.allocate(64 * kib, access::read_target));
  must(co_await bystander.client.write(*doomed, bystander.remote));
  const receive_request elsewhere = co_await posted_receive(bystander.client, bystander.local);
  receive_request receive = co_await posted_receive(receiver.client, *doomed);

  device_tap tap{reader.client};
  tap.hold_completions();
  std::function<void()> destroy = [&] {
    doomed.reset();
    CHECK(reader.client.native_handle() == nullptr);
    CHECK(receiver.client.native_handle() == nullptr);
  };
  must_fail(co_await interrupted(as_task(reader.client.read(*doomed, reader.remote)), destroy),
            {errc::closed, errc::disconnected});
  must_fail(co_await receive.completion(), {errc::closed, errc::disconnected});
  co_await check_alive(bystander);
}

CONFORMANCE_CASE("a region that goes before its request is posted is never read") {
  connection link = co_await connected();
  const device_tap tap{link.client};
  std::vector<std::byte> memory = pattern(8, 1);
  std::optional<region> doomed = must(link.client.domain().register_memory(memory));
  send_request write = link.client.prepare_write(*doomed, link.remote.slice(0, 8));
  must(write.post());
  doomed.reset();
  must_fail(co_await write.completion(), errc::disconnected);
  must(co_await link.server.wait_closed());
  CHECK(tap.posted_count() == 0);
  CHECK(is_zero(link.target.bytes()));
}

CONFORMANCE_CASE("a connection outlives the region of its completed requests") {
  connection link = co_await connected();
  std::optional<region> used = must(link.client.domain().allocate(64 * kib, access::read_target));
  {
    send_request read = link.client.prepare_read(*used, link.remote);
    must(read.post());
    // Destroying another region makes the queue record the one that it is using.
    must(link.client.domain().allocate(8));
    must(co_await read.completion());
  }
  must(co_await link.client.write(*used, link.remote));
  used.reset();
  must(link.client.status());
  co_await check_alive(link);
}

CONFORMANCE_CASE("a request made after one region was destroyed still hears of its own") {
  connection link = co_await connected();
  std::optional<region> doomed = must(link.client.domain().allocate(64 * kib, access::read_target));
  must(co_await link.client.read(link.local, link.remote));
  must(link.client.domain().allocate(8));
  device_tap tap{link.client};
  tap.hold_completions();
  std::function<void()> destroy = [&] {
    doomed.reset();
    CHECK(link.client.native_handle() == nullptr);
  };
  task<outcome> read = as_task(link.client.read(*doomed, link.remote));
  const outcome ended = co_await interrupted(std::move(read), destroy);
  check_mentions(error_of(ended, errc::disconnected), "a region was destroyed");
}

CONFORMANCE_CASE("destroying a region visits the queues that were used since, and no idle one") {
  const protection_domain shared = must(protection_domain::create());
  queue_pair_options options = usual_options();
  options.domain = &shared;
  std::deque<connection> links;
  std::vector<receive_request> receives;
  while (links.size() < 8) {
    connection& link = links.emplace_back(co_await connected(kib, options));
    must(co_await link.client.read(link.local, link.remote));
    receives.push_back(co_await posted_receive(link.server, link.target));
  }
  const auto visits_to_destroy_a_region = [&shared] {
    const rare_state_counts reached;
    must(shared.allocate(8));
    return reached.of("memory user visited");
  };
  CHECK(visits_to_destroy_a_region() > 0);
  CHECK(visits_to_destroy_a_region() == 0);
  must(co_await links[0].client.read(links[0].local, links[0].remote));
  CHECK(visits_to_destroy_a_region() == 1);
  CHECK(std::ranges::all_of(receives, &receive_request::in_flight));
}

CONFORMANCE_CASE("a completion of a connection that has gone reaches no later one") {
  connection keeper = co_await connected();
  const ibv_cq* const queue = keeper.client.native_handle()->send_cq;
  connection old = co_await connected();
  REQUIRE(old.client.native_handle()->send_cq == queue);
  device_tap tap{old.client};
  tap.hold_completions();
  send_request stale = old.client.prepare_read(old.local, old.remote);
  must(stale.post());
  co_await eventually([&] { return tap.held() == 1; });
  old.client.abort();

  connection fresh = co_await connected();
  receive_request receive = co_await posted_receive(fresh.client, fresh.local);
  tap.release_all();
  co_await eventually([&] { return tap.held() == 0; });
  CHECK(receive.in_flight());
  co_await check_alive(fresh);
}

/// One of each handle, with a receive in flight.
struct handles {
  std::vector<std::shared_ptr<void>> all;

  template <class Handle>
  Handle& keep(Handle handle) {
    auto kept = std::make_shared<Handle>(std::move(handle));
    all.push_back(kept);
    return *kept;
  }

  task<> make() {
    const std::string at = address_under_test();
    listener& server = keep(must(co_await listen(at, usual_options())));
    connection link = co_await connected_to(server, 8);
    keep(link.client.domain());
    buffer_pool& pool = keep(must(buffer_pool::create(link.client.domain())));
    const pooled_buffer& buffer = keep(pool.try_acquire().value());
    keep(co_await posted_receive(link.client, buffer));
    keep(co_await posted_receive(link.server, link.target));
    keep(std::move(link.target));
    keep(std::move(link.client));
    keep(std::move(link.server));
  }
};

PLAIN_CONFORMANCE_CASE("handles and their reactor may be destroyed in any order, leaking nothing") {
  std::optional<std::size_t> descriptors;
  // Ten objects in steps of 1, 3, 7 and 9: each goes first, and before and after each other.
  for (std::size_t round = 0; round < 20; ++round) {
    handles made;
    auto loop = std::make_shared<reactor>(default_options());
    loop->run(made.make());
    made.all.push_back(std::move(loop));
    REQUIRE(made.all.size() == 10);
    const std::size_t step =
        std::array<std::size_t, 4>{1, 3, 9, 7}[((round / 10) * 2) + (round % 2)];
    for (std::size_t i = 0; i < 10; ++i) made.all[(round + (i * step)) % 10].reset();
    // The first round opens the devices, which stay open.
    if (!descriptors) descriptors = open_descriptors();
    CHECK(open_descriptors() == *descriptors);
  }
}

PLAIN_CONFORMANCE_CASE("a connection that outlives its reactor has ended, and says so") {
  std::optional<connection> link;
  std::optional<receive_request> receive;
  run([&]() -> task<> {
    link = co_await connected();
    receive = co_await posted_receive(link->client, link->local);
  });
  CHECK_FALSE(receive->in_flight());
  CHECK(link->client.native_handle() == nullptr);
  must_fail(link->client.status(), {errc::closed, errc::disconnected});
  must_fail(receive->post(), {errc::closed, errc::disconnected});
  run([&]() -> task<> { co_await check_ended(link->server); });
}

}  // namespace
}  // namespace adverb::test
