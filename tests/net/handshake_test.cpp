#include <thread>

#include "listening.hpp"
#include "support/device_tap.hpp"

namespace adverb::test {
namespace {

CONFORMANCE_CASE("both ends of a connection agree on their addresses") {
  listener server = co_await listening();
  CHECK_FALSE(server.local_address().ends_with(":0"));
  connection link = co_await connected_to(server);
  // A connection's addresses have a scheme even if the listener's has none.
  const std::string& bound = server.local_address();
  const bool has_scheme = must(address::parse(bound)).transport().has_value();
  const std::string expected =
      has_scheme ? bound : fmt::format("{}://{}", link.client.transport(), bound);
  CHECK(link.client.peer_address() == expected);
  CHECK(link.server.local_address() == expected);
  CHECK(link.server.peer_address() == link.client.local_address());
  if (const auto source = usual_options().source) {
    CHECK(must(address::parse(link.server.peer_address())).host() == source->ip());
  }
  must(link.client.status());
  must_fail(co_await link.client.establish(), errc::invalid_state);
  co_await check_alive(link);
}

CONFORMANCE_CASE("private data crosses both ways, from none to the most") {
  listener server = co_await listening();
  for (const std::size_t size : {std::size_t{0}, std::size_t{1}, max_accept_private_data}) {
    CAPTURE(size);
    const std::vector<std::byte> question = pattern(std::min(size, max_connect_private_data), 1);
    const std::vector<std::byte> reply = pattern(size, 2);
    std::optional<queue_pair> accepted;
    auto accept = [&](connection_request& request) -> task<> {
      CHECK(carries(request.peer_private_data(), question));
      accepted = must(co_await request.accept(reply));
      CHECK(request.peer_address() == accepted->peer_address());
      CHECK(request.device() == accepted->device());
    };
    const queue_pair client = must(co_await connect_and_answer(server, accept, question));
    CHECK(carries(client.peer_private_data(), reply));
    CHECK(carries(accepted->peer_private_data(), question));
  }
}

CONFORMANCE_CASE("prepare_async answers at once, and gives a queue pair to post receives on") {
  listener server = co_await listening();
  std::optional<queue_pair> accepted;
  auto accept = [&](connection_request& request) -> task<> {
    const bool is_bound_to_a_device = server.local_address().starts_with("rdma://");
    CHECK((server.rdma_device() ==
           (is_bound_to_a_device ? std::optional{request.device()} : std::nullopt)));
    const queue_pair_options impossible = with_depth(0);
    must_fail(co_await request.prepare_async(impossible), errc::invalid_argument);
    task<result<queue_pair>> preparing = request.prepare_async(with_depth(3));
    must_fail(co_await request.prepare_async(), errc::invalid_state);
    static_cast<void>(connection_request{std::move(request)});
    accepted = must(co_await preparing);
    CHECK(accepted->limits().receive_depth < 128);
    must_fail(co_await accepted->send(registered_slice{}), errc::invalid_state);
    must(co_await accepted->establish());
  };
  const queue_pair client = must(co_await connect_and_answer(server, accept));
  CHECK(client.peer_address() == accepted->local_address());
}

CONFORMANCE_CASE("a rejection carries its private data, and a dropped request is one") {
  listener server = co_await listening();
  for (const std::size_t size : {std::size_t{0}, std::size_t{1}, max_reject_private_data}) {
    CAPTURE(size);
    const std::vector<std::byte> reason = pattern(size, 3);
    auto reject = [&](connection_request& request) -> task<> {
      must(request.reject(reason));
      co_return;
    };
    const error failure = error_of(co_await connect_and_answer(server, reject), errc::rejected);
    CHECK(carries(attached<rejection>(failure).private_data, reason));
    check_mentions(failure, "connect to " + server.local_address());
  }
  auto drop = [](connection_request& /*request*/) -> task<> { co_return; };
  must_fail(co_await connect_and_answer(server, drop), errc::rejected);
  auto drop_prepared = [](connection_request& request) -> task<> {
    must(request.prepare());
    co_return;
  };
  must_fail(co_await connect_and_answer(server, drop_prepared), errc::rejected);

  connection later = co_await connected_to(server);
  co_await check_alive(later);
}

CONFORMANCE_CASE("a flush that comes ahead of a rejection does not hide it") {
  listener server = co_await listening();
  queue_pair qp = must(co_await prepare_connection(server.local_address(), usual_options()));
  const region memory = must(qp.domain().allocate(8));
  receive_request receive = qp.prepare_recv(memory);
  must(receive.post());
  device_tap tap{qp};
  auto flush_and_reject = [&]() -> task<> {
    connection_request request = must(co_await server.next_request());
    tap.inject({.wr_id = receive[0].native_handle()->wr_id, .status = IBV_WC_WR_FLUSH_ERR});
    co_await eventually([&] { return tap.held() == 0; });
    must(request.reject());
  };
  auto both = co_await when_all(qp.establish(), flush_and_reject());
  must_fail(std::get<0>(both), errc::rejected);
}

CONFORMANCE_CASE("too much private data is refused and spoils nothing, and one answer is all") {
  listener server = co_await listening();
  const std::vector<std::byte> plenty = pattern(300, 4);
  const auto over = [&](std::size_t limit) { return std::span{plenty}.first(limit + 1); };
  must_fail(
      co_await connect(server.local_address(), usual_options(), over(max_connect_private_data)),
      errc::too_large);

  std::optional<queue_pair> accepted;
  auto answer = [&](connection_request& request) -> task<> {
    must_fail(request.reject(over(max_reject_private_data)), errc::too_large);
    must_fail(co_await request.accept(over(max_accept_private_data)), errc::too_large);
    accepted = must(request.prepare());
    must_fail(co_await accepted->establish(over(max_accept_private_data)), errc::too_large);
    must(co_await accepted->establish());
    must_fail(request.reject(), errc::invalid_state);
    must_fail(request.prepare(), errc::invalid_state);
    must_fail(co_await request.accept(), errc::invalid_state);
  };
  queue_pair client = must(co_await connect_and_answer(server, answer));
  connection link{std::move(client), std::move(*accepted), 8};
  co_await check_alive(link);
}

CONFORMANCE_CASE("receives that are posted before the handshake take the very first messages") {
  listener server = co_await listening();
  auto ask = [&]() -> task<queue_pair> {
    queue_pair qp = must(co_await prepare_connection(server.local_address(), usual_options()));
    const region memory = must(qp.domain().allocate(200));
    fill(memory.bytes().first(100), 5);
    must_fail(co_await qp.send(memory), errc::invalid_state);
    receive_request reply = qp.prepare_recv(memory.slice(100, 100));
    must(reply.post());
    must(co_await qp.establish());
    must(co_await qp.send(memory.slice(0, 100)));
    must(co_await reply.completion());
    CHECK(holds(memory.bytes().last(100), 5));
    co_return qp;
  };
  auto echo = [&]() -> task<queue_pair> {
    connection_request request = must(co_await server.next_request());
    queue_pair qp = must(request.prepare(with_depth(3)));
    CHECK(qp.limits().send_depth == 3);
    const region memory = must(qp.domain().allocate(100));
    receive_request first = qp.prepare_recv(memory);
    must(first.post());
    must(co_await qp.establish());
    must(co_await first.completion());
    must(co_await qp.send(memory));
    co_return qp;
  };
  for (int round = 0; round < 5; ++round) co_await when_all(ask(), echo());
}

CONFORMANCE_CASE("a request moved to another thread gives that thread's reactor the connection") {
  std::optional<listener> server = co_await listening();
  auto serve = [](connection_request request) -> task<> {
    queue_pair qp = must(request.prepare());
    const region memory = must(qp.domain().allocate(kib, access::remote_read));
    fill(memory.bytes(), 6);
    const auto described = must(qp.describe(memory)).encode();
    must(co_await qp.establish(described));
    must(co_await qp.wait_closed());
  };
  std::jthread worker;
  auto hand_over = [&](connection_request& request) -> task<> {
    // The request outlives its listener, too.
    server.reset();
    worker = std::jthread{
        [&](connection_request moved) { run([&] { return serve(std::move(moved)); }); },
        std::move(request)};
    co_return;
  };
  queue_pair client = must(co_await connect_and_answer(*server, hand_over));
  const region copy = must(client.domain().allocate(kib, access::read_target));
  const remote_slice from =
      must(remote_slice::decode(client.peer_private_data().first(remote_slice::wire_size)));
  must(co_await client.read(copy, from));
  CHECK(holds(copy.bytes(), 6));
}

CONFORMANCE_CASE("a connect that is never answered ends at its deadline, or when it is stopped") {
  listener server = co_await listening();
  queue_pair_options hasty = usual_options();
  hasty.timeout = 200ms;
  const time_point began = now();
  must_fail(co_await connect(server.local_address(), hasty), errc::timed_out);
  CHECK(now() - began >= hasty.timeout);
  must_fail(co_await stopped_at_once(connect(server.local_address(), usual_options())),
            errc::cancelled);

  listener other = co_await listening();
  queue_pair qp = must(co_await prepare_connection(other.local_address(), usual_options()));
  receive_request receive = co_await posted_receive(qp, {});
  auto race = co_await when_any(qp.establish(), other.next_request());
  must_fail(std::get<0>(race.results), errc::cancelled);
  must_fail(co_await receive.completion(), {errc::disconnected, errc::closed});
  co_await check_ended(qp);

  // The server learns that its peer has gone, while it accepts or soon after.
  connection_request request = must(std::move(std::get<1>(race.results)));
  result<queue_pair> late = co_await request.accept();
  if (late) {
    co_await check_ended(*late);
  } else {
    must_fail(late, errc::disconnected);
  }
}

CONFORMANCE_CASE("a port where nobody listens refuses") {
  listener server = co_await listening();
  const std::string at = server.local_address();
  server.close();
  check_mentions(error_of(co_await connect(at, usual_options()), errc::refused), at);
  // TCP finds that out in the first half, and rdma_cm in the second.
  result<queue_pair> prepared = co_await prepare_connection(at, usual_options());
  if (prepared) {
    must_fail(co_await prepared->establish(), errc::refused);
    co_await check_ended(*prepared);
  } else {
    must_fail(prepared, errc::refused);
  }
}

}  // namespace
}  // namespace adverb::test
