#include "net/heap/failing_heap.hpp"
#include "net/heap/server_thread.hpp"

namespace adverb::test {
namespace {

task<result<void>> with_fault(heap_fault fault, bool& any_failed, task<result<void>> life) {
  fault.begin_here();
  result<void> outcome = co_await life;
  any_failed = heap_fault::end();
  co_return outcome;
}

/// `live()` gives the task of a connection's life.
void check_client_survives(const std::function<task<result<void>>()>& live) {
  int refused = 0;
  const int trials = for_each_fault([&](heap_fault fault) {
    reactor here{{.wait = wait_policy::sleep}};
    bool any_failed = false;
    const result<void> outcome = here.run(with_fault(fault, any_failed, live()));
    if (!any_failed) must(outcome);
    // What was under way as the connection ended for it may say `disconnected`.
    if (!outcome) must_fail(outcome, {errc::out_of_resources, errc::disconnected});
    if (outcome == errc::out_of_resources) ++refused;
    if (!fault.deserves_second_visit()) return any_failed;
    result<void> again = here.run(live());
    // A rendezvous may take this consumer for the one that gave up.
    if (again == errc::aborted) again = here.run(live());
    must(again);
    return any_failed;
  });
  CHECK(refused > trials / 2);
}

void check_client_of(service& served) {
  const server_thread server{served};
  visit own{server.address()};
  check_client_survives([&] { return served.use(own); });
}

PLAIN_CONFORMANCE_CASE("each allocation of a channel's life may fail") {
  echo_service served;
  check_client_of(served);
}

PLAIN_CONFORMANCE_CASE("each allocation of an RPC client's life may fail") {
  rpc_service served;
  check_client_of(served);
}

PLAIN_CONFORMANCE_CASE("each allocation of a stream's life may fail") {
  stream_service served;
  check_client_of(served);
}

PLAIN_CONFORMANCE_CASE("each allocation of a rendezvous client's life may fail") {
  rendezvous_service served;
  check_client_of(served);
}

PLAIN_CONFORMANCE_CASE("a challenge that there is no memory for is not taken for a rejection") {
  echo_service served;
  channel_options options = usual_channel_options();
  options.secret = must(shared_secret::from_text("one"));
  const server_thread server{served, nullptr, options};
  check_client_survives([&]() -> task<result<void>> {
    const result<channel> link = co_await channel::connect(server.address(), options);
    co_return link ? result<void>{} : link.error();
  });
}

PLAIN_CONFORMANCE_CASE("each allocation of a reconnecting client with a secret may fail") {
  rpc_service served;
  reconnect_options options{.give_up_after = 20ms, .channel = usual_channel_options()};
  options.channel.secret = must(shared_secret::from_text("one"));
  const server_thread server{served, nullptr, options.channel};
  const int trials = for_each_fault([&](heap_fault fault) {
    reactor here{{.wait = wait_policy::sleep}};
    reconnecting_client client{server.address(), options};
    const auto call = [&]() -> task<result<void>> {
      const result<message> reply = co_await client.call("echo", "text");
      co_return reply ? result<void>{} : reply.error();
    };
    bool any_failed = false;
    result<void> outcome = here.run(with_fault(fault, any_failed, call()));
    if (!outcome) must_fail(outcome, {errc::out_of_resources, errc::disconnected, errc::timed_out});
    // It gets over it.
    for (int left = 10'000; !outcome && left > 0; --left) outcome = here.run(call());
    must(outcome);
    return any_failed && (!in_vm() || fault.first < 20);
  });
  CHECK(trials >= 20);
}

task<> lend_memory_to_each(std::promise<std::string>* address) {
  listener server = (co_await listen(address_under_test(), usual_options())).value();
  address->set_value(server.local_address());
  for (;;) {
    result<connection_request> request = co_await server.next_request();
    if (!request) co_return;
    result<queue_pair> peer = request->prepare();
    if (!peer) continue;
    const region memory = peer->domain().allocate(64 * kib, any_access).value();
    const auto described = peer->describe(memory).value().encode();
    const result<void> established = co_await peer->establish(described);
    if (established) static_cast<void>(co_await peer->wait_closed());
  }
}

task<result<void>> use_queue_pair(const std::string& address, const queue_pair_options& options) {
  result<queue_pair> qp = co_await connect(address, options);
  if (!qp) co_return qp.error();
  const result<remote_slice> far =
      remote_slice::decode(qp->peer_private_data().first(remote_slice::wire_size));
  const result<region> near = qp->domain().allocate(far->size(), access::read_target);
  if (!near) co_return near.error();
  const outcome written = co_await qp->write(*near, *far);
  if (!written) co_return written.error();
  const result<void> flushed = co_await qp->flush(*far);
  if (!flushed) co_return flushed;
  const std::array whole{transfer{*near, *far}};
  co_return co_await qp->read(whole);
}

PLAIN_CONFORMANCE_CASE("each allocation of a queue pair's life may fail") {
  std::promise<std::string> listening;
  const reactor_group thread{{.count = 1, .reactor = {.wait = wait_policy::sleep}}};
  static_cast<void>(submit(thread[0], lend_memory_to_each, &listening));
  const std::string address = listening.get_future().get();
  const queue_pair_options options = with_depth(8);
  check_client_survives([&] { return use_queue_pair(address, options); });
}

task<result<void>> open_and_close(const std::string& address, const channel_options& options) {
  const result<channel_listener> opened = co_await channel::listen(address, options);
  if (!opened) co_return opened.error();
  co_return {};
}

PLAIN_CONFORMANCE_CASE("each allocation of listening may fail") {
  const std::string address = address_under_test();
  const channel_options options = usual_channel_options();
  check_client_survives([&] { return open_and_close(address, options); });
}

}  // namespace
}  // namespace adverb::test
