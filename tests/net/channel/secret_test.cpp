#include <cstdio>
#include <memory>

#include "support/channel_pair.hpp"

namespace adverb::test {
namespace {

channel_options with_secret(std::string_view text) {
  channel_options options = usual_channel_options();
  if (!text.empty()) options.secret = must(shared_secret::from_text(text));
  return options;
}

/// Without a scheme, a denial must not send the client on to the next transport.
std::vector<std::string> addresses_to_try() {
  const std::string address = address_under_test();
  if (address.starts_with("shm://")) return {address};
  return {address, address.substr(address.find("://") + 3)};
}

CONFORMANCE_CASE("ends with the same secret connect, many at once and on a group of reactors") {
  const log_capture log;
  const reactor_group cores{{.count = 2, .reactor = {.wait = wait_policy::sleep}}};
  const channel_options options = with_secret("open sesame");
  for (const std::string& address : addresses_to_try()) {
    channel_listener server = must(co_await channel::listen(address, options));
    auto visit = [&]() -> task<> {
      channel client = must(co_await channel::connect(server.local_address(), options));
      co_await check_echoed(client, 50'000);
    };
    auto use = [&]() -> task<> {
      std::vector<task<>> visits;
      while (visits.size() < (in_vm() ? 3U : 40U)) visits.push_back(visit());
      co_await when_all(std::move(visits));
    };
    co_await while_serving(server.serve(echo_messages, {.reactors = &cores}), use());
  }
  CHECK(log.entries.empty());
}

task<> check_denied(std::string address, std::string_view listeners, std::string_view clients,
                    std::string_view reason) {
  const log_capture log;
  int handlers = 0;
  auto handler = [&](channel peer) {
    ++handlers;
    return echo_messages(std::move(peer));
  };
  channel_listener server = must(co_await channel::listen(address, with_secret(listeners)));
  auto use = [&]() -> task<> {
    channel_options options = with_secret(clients);
    options.retry_for = 1h;
    const result<channel> denied = co_await channel::connect(server.local_address(), options);
    check_mentions(error_of(denied, errc::permission_denied), reason);
    CHECK(handlers == 0);
    options = with_secret(listeners);
    channel client = must(co_await channel::connect(server.local_address(), options));
    co_await check_echoed(client);
  };
  co_await while_serving(server.serve(handler), use());
  REQUIRE(log.entries.size() == 1);
  CHECK(log.entries[0] == errc::permission_denied);
  check_mentions(log.entries[0], reason);
}

CONFORMANCE_CASE("ends that do not share a secret are denied, with one line in the server's log") {
  for (const std::string& address : addresses_to_try()) {
    co_await check_denied(address, "one", "two", "different secrets");
    co_await check_denied(address, "one", "", "the client has none");
    co_await check_denied(address, "", "two", "the listener has none");
  }
}

CONFORMANCE_CASE("accept passes over a denied peer, and logs it") {
  const log_capture log;
  channel_listener server = co_await listening_for_channels(with_secret("one"));
  auto use = [&]() -> task<channel> {
    must_fail(co_await channel::connect(server.local_address(), with_secret("two")),
              errc::permission_denied);
    co_return must(co_await channel::connect(server.local_address(), with_secret("one")));
  };
  auto [accepted, connected] = co_await when_all(server.accept(), use());
  channel_pair link{std::move(connected), must(std::move(accepted))};
  co_await check_alive(link);
  CHECK(log.entries.size() == 1);
}

CONFORMANCE_CASE("a plain listener's program sees one request of a peer with a secret") {
  listener server = must(co_await listen(address_under_test(), usual_options()));
  auto accept_one = [&]() -> task<result<channel>> {
    connection_request request = must(co_await server.next_request());
    co_return co_await channel::accept(std::move(request), with_secret("one"));
  };
  auto [accepted, connected] =
      co_await when_all(accept_one(), channel::connect(server.local_address(), with_secret("one")));
  channel_pair link{must(std::move(connected)), must(std::move(accepted))};
  co_await check_alive(link);

  const auto denied =
      co_await when_all(accept_one(), channel::connect(server.local_address(), with_secret("two")));
  must_fail(std::get<0>(denied), errc::permission_denied);
  must_fail(std::get<1>(denied), errc::permission_denied);
}

/// A client's request, as whoever listens to the wire sees it.
task<std::vector<std::byte>> record_request(listener& server, channel_options options) {
  auto record = [&]() -> task<std::vector<std::byte>> {
    connection_request request = must(co_await server.next_request());
    const std::vector seen(request.peer_private_data().begin(), request.peer_private_data().end());
    must(co_await channel::accept(std::move(request), options));
    co_return seen;
  };
  auto both = co_await when_all(record(), channel::connect(server.local_address(), options));
  co_return std::get<0>(both);
}

CONFORMANCE_CASE("a recorded request gets no queue pair, at its own listener or at another") {
  const channel_options options = with_secret("a secret to look for");
  listener first = must(co_await listen(address_under_test(), usual_options()));
  listener second = must(co_await listen(address_under_test(), usual_options()));
  std::vector<std::byte> recorded = co_await record_request(first, options);
  recorded.resize(max_connect_private_data);
  CHECK(std::ranges::search(recorded, std::as_bytes(std::span{"secret", 6})).empty());
  const std::vector<std::byte> next = co_await record_request(first, options);
  CHECK_FALSE(std::equal(recorded.begin(), recorded.end(), next.begin()));

  for (listener* server : {&first, &second}) {
    auto accept_one = [&]() -> task<result<channel>> {
      connection_request request = must(co_await server->next_request());
      co_return co_await channel::accept(std::move(request), options);
    };
    auto replay = [&]() -> task<result<void>> {
      queue_pair peer = must(co_await prepare_connection(server->local_address(), usual_options()));
      co_return co_await peer.establish(recorded);
    };
    const auto [accepted, replayed] = co_await when_all(accept_one(), replay());
    check_mentions(error_of(accepted, errc::permission_denied), "used up");
    must_fail(replayed, errc::rejected);
  }
}

CONFORMANCE_CASE("a client does not talk to a listener that only sends its own proof back") {
  listener server = must(co_await listen(address_under_test(), usual_options()));
  auto pretend = [&]() -> task<> {
    connection_request request = must(co_await server.next_request());
    const std::span<const std::byte> theirs = request.peer_private_data();
    std::array<std::byte, 25 + 16> answer{};
    std::ranges::copy(theirs.subspan(40, 16),
                      std::ranges::copy(theirs.first(25), answer.begin()).out);
    result<queue_pair> peer = co_await request.accept(answer);
    if (peer) must(co_await peer->wait_closed());
  };
  const auto both =
      co_await when_all(pretend(), channel::connect(server.local_address(), with_secret("one")));
  check_mentions(error_of(std::get<1>(both), errc::permission_denied), "did not prove");
}

result<shared_secret> secret_in_file(std::string_view contents) {
  const std::unique_ptr<std::FILE, decltype(&std::fclose)> file{std::tmpfile(), &std::fclose};
  REQUIRE(std::fwrite(contents.data(), 1, contents.size(), file.get()) == contents.size());
  REQUIRE(std::fflush(file.get()) == 0);
  return shared_secret::from_file(fmt::format("/proc/self/fd/{}", ::fileno(file.get())));
}

TEST_CASE("a secret's file may end in a line break, and is neither empty nor endless") {
  const shared_secret plain = must(shared_secret::from_text("a b"));
  for (const char* same : {"a b", "a b\n", "a b\r\n"}) CHECK((must(secret_in_file(same)) == plain));
  for (const char* other : {"a b ", "a b\n\n", "a"}) CHECK((must(secret_in_file(other)) != plain));
  const std::string longest(shared_secret::max_bytes, 'x');
  must(secret_in_file(longest + "\r\n"));
  must_fail(secret_in_file(longest + "x"), errc::too_large);
  must_fail(secret_in_file(longest + "\r\nx"), errc::too_large);
  must_fail(secret_in_file("\n"), errc::invalid_argument);
  must_fail(shared_secret::from_file("/dev/zero"), errc::too_large);
  check_mentions(error_of(shared_secret::from_file("/no/such/file"), errc::system),
                 "/no/such/file");
}

}  // namespace
}  // namespace adverb::test
