#pragma once

#include <optional>

#include "support/channel_pair.hpp"

namespace adverb::test {

/// A producer and a consumer that takes one path.
struct exchange {
  task<rendezvous_client> connect() const {
    co_return must(co_await rendezvous_client::connect(listener->local_address(), options));
  }

  /// Checks that a buffer of this size gets through, whichever side is first.
  task<> check_moves(std::size_t size, bool producer_first = true) {
    const std::vector<std::byte> from = pattern(size, size);
    std::vector<std::byte> into(size);
    auto [given, taken] =
        co_await when_all(after(producer_first ? 0ms : 5ms, producer->provide("key", from)),
                          after(producer_first ? 5ms : 0ms, consumer->recv_buf("key", into)));
    must(given);
    CHECK(must(taken) == options.path);
    CHECK(holds(into, size));
  }

  template <class T>
  static task<T> after(duration delay, task<T> work) {
    must(co_await sleep_for(delay));
    co_return co_await work;
  }

  rendezvous_options options{.channel = usual_channel_options()};
  std::optional<rendezvous> producer{std::in_place};
  std::optional<channel_listener> listener;
  std::optional<rendezvous_client> consumer;
};

inline task<> on_path(std::optional<transfer_path> path, task<> (*use)(exchange&),
                      duration grace = 30s) {
  exchange both;
  both.options.path = path;
  both.options.channel.connection.bulk_piece_bytes = 300'000;
  channel_options serving = usual_channel_options();
  serving.connection.grace_period = grace;
  both.listener = co_await listening_for_channels(serving);
  auto connect_and_use = [&]() -> task<> {
    both.consumer = co_await both.connect();
    co_await use(both);
  };
  co_await while_serving(both.listener->serve(*both.producer), connect_and_use());
}

inline task<> on_both_paths(task<> (*use)(exchange&), duration grace = 30s) {
  co_await on_path(transfer_path::read, use, grace);
  co_await on_path(transfer_path::response, use, grace);
}

}  // namespace adverb::test
