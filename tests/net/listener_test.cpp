#include <set>

#include "listening.hpp"

namespace adverb::test {
namespace {

CONFORMANCE_CASE("an address is in use until its listener closes, and free at once then") {
  listener first = co_await listening();
  const std::string at = first.local_address();
  must_fail(co_await listen(at), errc::address_in_use);
  first.close();
  listener second = must(co_await listen(at, usual_options()));
  connection link = co_await connected_to(second);
  co_await check_alive(link);
}

CONFORMANCE_CASE("closing a listener fails its waiters, and its connections live on") {
  std::optional<listener> server = co_await listening();
  connection link = co_await connected_to(*server);
  auto close = [&]() -> task<> {
    co_await yield();
    server->close();
    must_fail(co_await server->accept(), errc::closed);
    server.reset();
  };
  auto all = co_await when_all(server->accept(), server->next_request(), close());
  must_fail(std::get<0>(all), errc::closed);
  must_fail(std::get<1>(all), errc::closed);
  co_await check_alive(link);
}

CONFORMANCE_CASE("closing a listener turns away the peers that were not taken") {
  listener server = co_await listening();
  const connection taken = co_await connected_to(server);
  auto close = [&]() -> task<> {
    must(co_await sleep_for(100ms));
    server.close();
  };
  auto both = co_await when_all(connect(server.local_address(), usual_options()), close());
  const result<queue_pair>& client = std::get<0>(both);
  // On iWARP a request that arrives just as its listener goes may get no answer from the kernel.
  if (client == errc::timed_out && taken.client.device().kind() == device_kind::iwarp) co_return;
  // Which it is depends on how far the request had come.
  must_fail(client, {errc::rejected, errc::refused, errc::disconnected});
}

CONFORMANCE_CASE("stopped waits for a request lose none, of many that come at once") {
  constexpr std::size_t clients = 12;
  listener server = co_await listening(with_depth(1));
  std::vector<task<result<queue_pair>>> connects;
  connects.reserve(clients);
  for (std::size_t i = 0; i < clients; ++i) {
    connects.push_back(connect(server.local_address(), with_depth(1)));
  }
  std::vector<queue_pair> accepted;
  auto serve = [&]() -> task<> {
    while (accepted.size() < clients) {
      result<connection_request> request = co_await with_timeout(50us, server.next_request());
      if (request == errc::timed_out) continue;
      accepted.push_back(must(co_await request.value().accept()));
    }
  };
  auto both = co_await when_all(when_all(std::move(connects)), serve());
  std::set<std::string> near;
  std::set<std::string> far;
  for (auto& client : std::get<0>(both)) near.insert(client.value().local_address());
  for (const queue_pair& each : accepted) far.insert(each.peer_address());
  CHECK(near.size() == clients);
  CHECK(near == far);
}

CONFORMANCE_CASE("an option outside its range is refused by name, wherever it is given") {
  using spoiler = void (*)(queue_pair_options&);
  const std::vector<std::pair<std::string_view, spoiler>> spoilers = [] {
    return std::vector<std::pair<std::string_view, spoiler>>{
        {"send_depth", [](auto& bad) { bad.send_depth = 0; }},
        {"receive_depth", [](auto& bad) { bad.receive_depth = 0; }},
        {"max_elements", [](auto& bad) { bad.max_elements = 0; }},
        {"max_elements", [](auto& bad) { bad.max_elements = 17; }},
        {"bulk_piece_bytes", [](auto& bad) { bad.bulk_piece_bytes = 0; }},
        {"outgoing_reads", [](auto& bad) { bad.outgoing_reads = 0; }},
        {"incoming_reads", [](auto& bad) { bad.incoming_reads = 0; }},
        {"rnr_retry", [](auto& bad) { bad.rnr_retry = 8; }},
        {"retry", [](auto& bad) { bad.retry = 7; }},
        {"ack_timeout", [](auto& bad) { bad.ack_timeout = 0s; }},
        {"timeout", [](auto& bad) { bad.timeout = -1s; }},
        {"grace_period", [](auto& bad) { bad.grace_period = -1s; }}};
  }();
  listener server = co_await listening();
  const std::string at = address_under_test();
  auto try_all = [&](connection_request& request) -> task<> {
    for (const auto& each : spoilers) {
      queue_pair_options options = usual_options();
      each.second(options);
      const error failure =
          error_of(co_await connect(server.local_address(), options), errc::invalid_argument);
      check_mentions(failure, each.first);
      must_fail(co_await listen(at, options), errc::invalid_argument);
      must_fail(request.prepare(options), errc::invalid_argument);
    }
    must(request.reject());
  };
  must_fail(co_await connect_and_answer(server, try_all), errc::rejected);
}

CONFORMANCE_CASE("a queue deeper than the device's is too large, and other limits are lowered") {
  queue_pair_options options = with_depth(5);
  options.max_elements = 16;
  options.max_inline_bytes = 0xffffffff;
  options.outgoing_reads = options.incoming_reads = 255;
  options.ack_timeout = duration::max();
  options.timeout = duration::max();
  options.type_of_service = 0x68;
  connection link = co_await connected(64 * kib, options);
  const queue_pair_limits limits = link.client.limits();
  CHECK(limits.send_depth == 5);
  CHECK(limits.receive_depth == 5);
  CHECK(limits.max_elements == std::min(16U, link.can().max_elements));
  CHECK(limits.max_message_bytes == link.can().max_message_bytes);

  fill(link.local.bytes(), 1);
  const std::uint32_t inlined = limits.max_inline_bytes;
  must(co_await link.client.write(link.local.slice(0, inlined), link.remote.slice(0, inlined),
                                  send_flags::inline_data));
  std::vector<registered_slice> longest;
  longest.reserve(limits.max_elements);
  for (std::uint64_t i = 0; i < limits.max_elements; ++i)
    longest.push_back(link.local.slice(i * kib, kib));
  must(co_await link.client.write(longest, link.remote.slice(32 * kib, longest.size() * kib)));
  must(co_await link.client.flush(link.remote));
  CHECK(holds(link.target.slice(0, inlined).bytes(), 1));
  CHECK(holds(link.target.slice(32 * kib, longest.size() * kib).bytes(), 1));

  const listener server = co_await listening();
  must_fail(co_await connect(server.local_address(), with_depth(link.can().max_queue_depth + 1)),
            errc::too_large);
}

CONFORMANCE_CASE("the smallest queues, with no inlining, carry every operation") {
  queue_pair_options options = with_depth(1);
  options.max_elements = 1;
  options.max_inline_bytes = 0;
  options.outgoing_reads = options.incoming_reads = 1;
  connection link = co_await connected(8, options);
  CHECK(link.client.limits().max_inline_bytes == 0);
  co_await check_alive(link);
}

CONFORMANCE_CASE("a limited number of RNR retries waits for a late receive, and then gives up") {
  queue_pair_options options = usual_options();
  options.rnr_retry = 1;
  connection link = co_await connected(8, options);
  if (link.can().receiver_not_ready_retry) {
    send_request send = link.client.prepare_send(link.local);
    must(send.post());
    must(co_await sleep_for(5ms));
    must(co_await link.server.recv(link.target));
    must(co_await send.completion());

    const time_point began = now();
    must_fail(co_await send.execute(), errc::receiver_not_ready);
    CHECK(now() - began >= 600ms);
  } else {
    must(co_await link.client.send(link.local));
  }
  co_await check_ended(link.client);
}

}  // namespace
}  // namespace adverb::test
