#include <fcntl.h>

#include "net/transfer/transfer_pair.hpp"
#include "support/channel_pair.hpp"

// The C++ blocks of docs/, each page in a namespace of its name.
#include "examples.inc"

namespace adverb::test {
namespace {

task<> use_tutorial_server(std::string address) {
  tutorial::client client = must(co_await tutorial::connect_client(address));
  const std::byte fresh = must(co_await tutorial::ask_for_first_byte(client));
  CHECK(fresh == std::byte{0});

  must(co_await tutorial::fill_page(client, std::byte{7}));
  const std::byte told = must(co_await tutorial::ask_for_first_byte(client));
  CHECK(told == std::byte{7});

  must(co_await tutorial::stamp_every_block(client, std::byte{9}));
  const std::byte stamped = must(co_await tutorial::read_byte(client, 3584));
  const std::byte between = must(co_await tutorial::read_byte(client, 3585));
  CHECK(stamped == std::byte{9});
  CHECK(between == std::byte{7});

  const std::byte from_main = must(co_await tutorial::write_then_ask(address));
  CHECK(from_main == std::byte{7});

  const std::string outside = co_await tutorial::try_to_read(client, 4096);
  const std::string inside = co_await tutorial::try_to_read(client, 4095);
  client.qp.abort();
  const std::string closed = co_await tutorial::try_to_read(client, 0);
  CHECK(outside == "past the end of the page");
  CHECK(inside == "done");
  CHECK_MESSAGE(closed.starts_with("read from " + address), closed);
}

TEST_CASE("the tutorial's tasks run concurrently") {
  CHECK(must(tutorial::add_concurrently()) == 3);
}

TEST_CASE("the tutorial's program runs") { CHECK(tutorial::main() == 0); }

CONFORMANCE_CASE("the tutorial's clients work with its server") {
  listener server = must(co_await listen(address_under_test(), usual_options()));
  const auto race = co_await when_any(use_tutorial_server(server.local_address()),
                                      with_scope(tutorial::serve, &server));
  CHECK(race.winner == 0);
}

CONFORMANCE_CASE("the tutorial's shared receive queue takes a message") {
  listener server = must(co_await listen(address_under_test(), usual_options()));
  auto answer = [&]() -> task<std::uint32_t> {
    connection_request request = must(co_await server.next_request());
    co_return must(co_await tutorial::first_message_length(std::move(request)));
  };
  auto speak = [&]() -> task<> {
    queue_pair qp = must(co_await connect(server.local_address(), usual_options()));
    const region memory = must(qp.domain().allocate(7));
    static_cast<void>(co_await qp.send(memory));
    must(co_await qp.wait_closed());
  };
  const auto both = co_await when_all(answer(), speak());
  CHECK(std::get<0>(both) == 7);
}

CONFORMANCE_CASE("the server of the page on channels greets its client") {
  const std::string reply = must(co_await channels::serve_one_question(address_under_test()));
  CHECK(reply == "hello, world");
}

CONFORMANCE_CASE("the calls of the page on RPC get their replies") {
  rpc_server methods;
  methods.handle("greet", rpc::greet);
  methods.handle("put", rpc::put);
  methods.handle("describe", rpc::describe);
  methods.handle("read_block", rpc::read_block);
  event changed;
  changed.set();
  const std::string snapshot(100'000, 's');
  methods.handle("next_snapshot", [&](rpc_context& call, message /*request*/) {
    return rpc::next_snapshot(call, changed, snapshot);
  });
  channel_listener server = co_await listening_for_channels();
  auto use = [&]() -> task<> {
    rpc_client client = must(co_await rpc_client::connect(server.local_address()));
    const message latest = must(co_await client.call("next_snapshot"));
    CHECK(latest.text() == snapshot);
    co_await rpc::visit(client);
    const std::string second = co_await rpc::visit(client);
    CHECK(second == "hello world, visit 2");
    const std::vector<std::byte> block = must(co_await rpc::fetch_block(client));
    CHECK(same(block, std::vector(4096, std::byte{7})));
    const bool stale = co_await rpc::is_stale(client);
    CHECK(stale);
    const message described = must(co_await rpc::send_chunk(client, 0, block));
    CHECK(described.text() == "4104 bytes");
  };
  co_await while_serving(server.serve(methods), use());
}

CONFORMANCE_CASE("the streams of their page go up and down") {
  std::string log;
  rpc_server methods;
  methods.handle_stream("append", [&](rpc_context& /*call*/, rpc_stream& stream) {
    return streams::append(log, stream);
  });
  methods.handle_stream("count_to", streams::count_to);
  channel_listener server = co_await listening_for_channels();
  auto use = [&]() -> task<> {
    rpc_client client = must(co_await rpc_client::connect(server.local_address()));
    const std::vector<std::string> lines{"a", "b"};
    must(co_await streams::upload(client, lines));
    CHECK(log == "ab");
    const std::string all = must(co_await streams::download(client));
    CHECK(all == "123");
  };
  co_await while_serving(server.serve(methods), use());
}

CONFORMANCE_CASE("the rendezvous of that page copies its weights") {
  const std::vector<float> weights{1, 2, 3};
  const std::vector<float> copy =
      must(co_await rpc::copy_through_a_rendezvous(address_under_test(), weights));
  CHECK(copy == weights);
}

TEST_CASE("the simulation finds the double deposit, and none once that is cured") {
  CHECK(::simulation::first_bad_seed(false).has_value());
  CHECK_FALSE(::simulation::first_bad_seed(true).has_value());
}

TEST_CASE("the simulation's client gets over a crash") {
  const duration took = ::simulation::time_to_get_over_a_crash();
  CHECK(took > 2s);
  CHECK(took < 3100ms);
}

CONFORMANCE_CASE("the clients of the page on several servers read what they wrote") {
  std::string stored;
  rpc_server methods;
  methods.handle("set", [&](rpc_context&, message value) -> task<result<message>> {
    stored = value.text();
    co_return message{};
  });
  methods.handle("get", [&](rpc_context&, message) -> task<result<message>> {
    co_return message::copy_of(stored);
  });
  channel_listener server = co_await listening_for_channels();
  const std::vector addresses{server.local_address()};
  std::vector<reconnecting_client> copies;
  while (copies.size() < 3) copies.emplace_back(addresses);
  auto use = [&]() -> task<> {
    const message first = must(co_await services::set_then_get(addresses));
    CHECK(first.text() == "blue");
    auto writing = with_scope(services::write_most, std::span{copies}, std::string{"green"});
    must(co_await writing);
    const std::string second = must(co_await services::read_any(copies));
    CHECK(second == "green");
  };
  co_await while_serving(server.serve(methods), use());
}

CONFORMANCE_CASE("the client of the page on security connects with its secret") {
  const std::string path = "/proc/sys/kernel/ostype";
  const rpc_server methods;
  channel_listener server =
      co_await listening_for_channels({.secret = must(shared_secret::from_file(path))});
  auto use = [&]() -> task<> {
    must(co_await security::connect_with(server.local_address(), path));
  };
  co_await while_serving(server.serve(methods), use());
}

TEST_CASE("a host stops a task that it started") { CHECK(embedding::stop_a_long_sleep()); }

CONFORMANCE_CASE("a block of a file is sent") {
  channel_pair link = co_await connected_channels();
  const region buffer = must(link.client.domain().allocate(3));
  const file_descriptor program{::open("/proc/self/exe", O_RDONLY)};
  must(co_await embedding::send_block(program.get(), 1, buffer, link.client));
  const message block = must(co_await link.server.receive());
  CHECK(block.text() == "ELF");
}

TEST_CASE("a plain thread reaches a reactor through another") {
  CHECK(must(channels::ask_from_a_plain_thread()) == 1);
}

CONFORMANCE_CASE("a shielded goodbye goes out after the stop") {
  connection link = co_await connected();
  receive_request receive = co_await posted_receive(link.server, link.target);
  co_await when_any(lifetimes::say_goodbye_when_cancelled(link.client, link.local.slice(0, 3)),
                    yield());
  const work_completion goodbye = must(co_await receive.completion());
  CHECK(goodbye.byte_length() == 3);
}

CONFORMANCE_CASE("a timeout on recv ends the connection") {
  connection link = co_await connected();
  const bool received = co_await lifetimes::receive_or_hang_up(link.server, link.target);
  CHECK_FALSE(received);
  CHECK_FALSE(link.server.status().has_value());
}

task<> send_after_two_timeouts(connection& link) {
  // Twice, so that even a late turn of the reactor leaves the receiver time to see a timeout.
  must(co_await sleep_for(15ms));
  must(co_await sleep_for(15ms));
  must(co_await link.client.send(link.local.slice(0, 1)));
}

CONFORMANCE_CASE("a timeout on a prepared receive keeps the connection") {
  connection link = co_await connected();
  const auto both = co_await when_all(lifetimes::count_timeouts(link.server, link.target),
                                      send_after_two_timeouts(link));
  CHECK(std::get<0>(both).value() > 0);
  CHECK(link.server.status().has_value());
}

CONFORMANCE_CASE("pages move under a lease, and a note follows a WRITE") {
  channel_pair side = co_await connected_channels();
  const std::vector addresses{address_under_test(), address_under_test()};
  const std::byte moved =
      must(co_await transfers::move_two_pages(addresses, side.client, side.server));
  CHECK(moved == std::byte{42});

  transfer_pair link{64, transfers::page_bytes};
  co_await link.start();
  const indices blocks{9, 2};
  lease lent = must(transfers::lend_blocks(*link.offered, blocks));
  must(co_await transfers::read_layers(*link.peer, link.plan(blocks, blocks), lent.token()));
  must(co_await lent.end());
  CHECK(holds(link.near(57), 57));

  const indices second{1};
  must(co_await transfers::push(*link.peer, link.plan(second, second)));
  const std::string note = must(co_await transfers::wait_for_push(*link.engine));
  CHECK(note == "request 7, layer 0");
  CHECK(is_zero(link.far(1)));
}

TASK_TEST_CASE("a scope joins its children") {
  const int count = co_await lifetimes::count_to_three();
  CHECK(count == 3);
}

CONFORMANCE_CASE("queue pairs connect over a bootstrap of the program's own, where they can") {
  channel_pair bootstrap = co_await connected_channels();
  const device near = bootstrap.client.device();
  const device far = bootstrap.server.device();
  if (!near.capabilities().manual_connections) {
    co_return must_fail(co_await queue_pair::create(near), errc::unsupported);
  }
  auto [client, server] = co_await when_all(clusters::pair_up(bootstrap.client, near),
                                            clusters::pair_up(bootstrap.server, far));
  connection link{must(std::move(client)), must(std::move(server)), 8};
  co_await check_alive(link);
}

}  // namespace
}  // namespace adverb::test
