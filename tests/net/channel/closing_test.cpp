#include <optional>

#include "support/channel_pair.hpp"

namespace adverb::test {
namespace {

CONFORMANCE_CASE("an orderly close delivers what was sent, and then the end of the stream") {
  channel_pair link = co_await connected_channels();
  auto receive = [&]() -> task<> {
    co_await expect_pattern(link.server, 500'000, 1);
    must(co_await link.server.wait_closed());
    co_await expect_pattern(link.server, 10, 2);
    must_fail(co_await link.server.receive(), errc::end_of_stream);
  };
  auto all = co_await when_all(send_pattern(link.client, 500'000, 1),
                               send_pattern(link.client, 10, 2), link.client.close(), receive());
  must(std::get<2>(all));
  must_fail(co_await link.client.send("late"), errc::closed);
  must_fail(co_await link.server.send("late"), errc::disconnected);
  must_fail(link.server.status(), errc::end_of_stream);
  must(co_await link.server.close());
}

CONFORMANCE_CASE("both ends may close at once, and each still gets the other's messages") {
  channel_pair link = co_await connected_channels();
  co_await check_alive(link);
  co_await send_pattern(link.client, 10, 1);
  co_await send_pattern(link.server, 20, 2);
  auto [first, second] = co_await when_all(link.client.close(), link.server.close());
  must(first);
  must(second);
  co_await expect_pattern(link.server, 10, 1);
  co_await expect_pattern(link.client, 20, 2);
  must_fail(co_await link.client.receive(), errc::end_of_stream);
}

CONFORMANCE_CASE("destroying a channel closes it in order") {
  channel_pair link = co_await connected_channels();
  co_await send_pattern(link.client, 3000, 1);
  {
    const channel leaving = std::move(link.client);
  }
  co_await expect_pattern(link.server, 3000, 1);
  must_fail(co_await link.server.receive(), errc::end_of_stream);
}

CONFORMANCE_CASE("an abort fails what waits here, and is no end of the stream for the peer") {
  channel_pair link = co_await connected_channels();
  const std::vector<std::byte> too_much(mib);
  auto abort = [&]() -> task<> {
    must(co_await sleep_for(5ms));
    link.client.abort();
  };
  auto all = co_await when_all(link.client.send(too_much), link.client.receive(), abort());
  must_fail(std::get<0>(all), errc::closed);
  must_fail(std::get<1>(all), errc::closed);
  must_fail(co_await link.client.close(), errc::closed);
  must_fail(co_await link.server.receive(), errc::disconnected);
}

CONFORMANCE_CASE("a channel that is destroyed under its operations fails them") {
  channel_pair link = co_await connected_channels();
  std::optional<channel> client = std::move(link.client);
  const std::vector<std::byte> too_much(mib);
  auto destroy = [&]() -> task<> {
    co_await yield();
    client.reset();
  };
  auto unstarted = client->send("never");
  auto all = co_await when_all(client->send(too_much), client->receive(), destroy());
  must_fail(std::get<0>(all), errc::closed);
  must_fail(std::get<1>(all), errc::closed);
  must_fail(co_await unstarted, errc::closed);
}

CONFORMANCE_CASE("a send that waits for room fails when the peer closes") {
  channel_pair link = co_await connected_channels();
  const std::vector<std::byte> too_much(mib);
  auto [sent, closed] = co_await when_all(link.client.send(too_much), link.server.close());
  must_fail(sent, errc::disconnected);
  must(closed);
  must_fail(co_await link.server.receive(), errc::end_of_stream);
}

CONFORMANCE_CASE("a stopped close aborts") {
  channel_pair link = co_await connected_channels();
  const std::vector<std::byte> too_much(mib);
  auto [sent, closed] =
      co_await when_all(link.client.send(too_much), with_timeout(5ms, link.client.close()));
  must_fail(sent, errc::closed);
  must_fail(closed, errc::timed_out);
}

PLAIN_CONFORMANCE_CASE("channels, listeners and messages outlive their reactor") {
  std::optional<channel_listener> server;
  std::optional<channel_pair> link;
  std::vector<message> kept;
  run([&]() -> task<> {
    server = co_await listening_for_channels();
    link = co_await channels_to(*server);
    for (const std::size_t size : {10UL, 20'000UL}) {
      co_await send_pattern(link->client, size, 1);
      kept.push_back(must(co_await link->server.receive()));
    }
  });
  must_fail(link->client.status(), {errc::closed, errc::disconnected});
  link.reset();
  for (const message& each : kept) CHECK((each.size() > 0 && holds(each.bytes(), 1)));
}

CONFORMANCE_CASE("a healthy idle channel outlives ten liveness limits") {
  channel_options hasty = usual_channel_options();
  hasty.liveness_limit = in_vm() ? 300ms : 50ms;
  channel_listener server = co_await listening_for_channels();
  channel_pair link = co_await channels_to(server, hasty);
  must_fail(co_await with_timeout(10 * hasty.liveness_limit, link.client.receive()),
            errc::timed_out);
  co_await check_alive(link);
}

CONFORMANCE_CASE("connect tries again until the listener is there, or until its deadline") {
  channel_listener first = co_await listening_for_channels();
  const std::string at = first.local_address();
  first.close();
  channel_options patient = usual_channel_options();
  patient.retry_for = 100ms;
  must_fail(co_await channel::connect(at, patient), {errc::refused, errc::timed_out});

  patient.retry_for = 60s;
  must_fail(co_await with_timeout(30ms, channel::connect(at, patient)), errc::timed_out);
  auto listen_late = [&]() -> task<channel> {
    must(co_await sleep_for(50ms));
    channel_listener second = must(co_await channel::listen(at, usual_channel_options()));
    co_return must(co_await second.accept());
  };
  auto [client, accepted] = co_await when_all(channel::connect(at, patient), listen_late());
  channel_pair link{must(std::move(client)), std::move(accepted)};
  co_await check_alive(link);
}

}  // namespace
}  // namespace adverb::test
