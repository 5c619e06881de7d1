#include "support/channel_pair.hpp"

namespace adverb::test {

channel_options usual_channel_options() {
  channel_options options{.connection = usual_options()};
  if (!uses_default_options()) options.liveness_limit = 60s;
  return options;
}

channel_options with_short_grace() {
  channel_options options = usual_channel_options();
  options.connection.grace_period = 30ms;
  return options;
}

task<channel_listener> listening_for_channels(channel_options options) {
  const std::string at = address_under_test();
  co_return must(co_await channel::listen(at, options));
}

task<channel_pair> connected_channels(channel_options options) {
  channel_listener server = co_await listening_for_channels(options);
  co_return co_await channels_to(server, options);
}

task<channel_pair> channels_to(channel_listener& server, channel_options options) {
  auto [client, accepted] =
      co_await when_all(channel::connect(server.local_address(), options),
                        with_timeout(options.connection.timeout, server.accept()));
  channel_pair link{must(std::move(client)), must(std::move(accepted))};
  co_return link;
}

// NOLINTBEGIN(concurrency-mt-unsafe): no other thread makes a channel meanwhile.
without_features::without_features(const char* names) {
  if (const char* const before = std::getenv("ADVERB_CHANNEL_DISABLE")) before_ = before;
  ::setenv("ADVERB_CHANNEL_DISABLE", fmt::format("{},{}", names, before_).c_str(), 1);
}

without_features::~without_features() { ::setenv("ADVERB_CHANNEL_DISABLE", before_.c_str(), 1); }
// NOLINTEND(concurrency-mt-unsafe)

task<> send_pattern(channel& to, std::size_t size, std::size_t seed) {
  const std::vector<std::byte> bytes = pattern(size, seed);
  must(co_await to.send(bytes));
}

task<> expect_pattern(channel& from, std::size_t size, std::size_t seed) {
  const message got = must(co_await from.receive());
  REQUIRE(got.size() == size);
  REQUIRE(holds(got.bytes(), seed));
}

task<> check_alive(channel_pair& link) {
  co_await when_all(send_pattern(link.client, 77, 1), expect_pattern(link.server, 77, 1),
                    send_pattern(link.server, 78, 2), expect_pattern(link.client, 78, 2));
}

task<> echo_messages(channel peer) {
  while (const auto got = co_await peer.receive()) {
    const result<void> sent = co_await peer.send(got->bytes());
    if (!sent) break;
  }
}

task<> check_echoed(channel& server, std::size_t size, std::size_t seed) {
  co_await send_pattern(server, size, seed);
  co_await expect_pattern(server, size, seed);
}

task<> while_serving(task<result<void>> serving, task<> use) {
  auto race = co_await when_any(std::move(serving), std::move(use));
  must(std::get<0>(race.results));
  CHECK(race.winner == 1);
}

}  // namespace adverb::test
