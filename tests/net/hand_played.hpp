#pragma once

#include <deque>

#include "net/raw_peer.hpp"
#include "support/channel_pair.hpp"

namespace adverb::test {

/// Magic, version, 13 packets of 8320 bytes, a liveness limit of 60 s, and messages of 1 GiB.
inline constexpr std::string_view usual_greeting =
    "61647663 01 00 0d00 80200000 60ea0000 0000004000000000";

/// A queue pair through which a test plays the connecting end of a channel by hand.
struct hand_played {
  static task<hand_played> connect_to(channel_listener& server,
                                      std::string_view hex = usual_greeting) {
    const bytes greeting = from_hex(hex);
    auto [client, accepted] = co_await when_all(
        connect(server.local_address(), usual_options(), greeting), server.accept());
    queue_pair qp = must(std::move(client));
    region memory = must(qp.domain().allocate(9 * kib * 17));
    hand_played made{std::move(memory), std::move(qp), must(std::move(accepted))};
    for (std::size_t i = 1; i <= 16; ++i) {
      made.receives.push_back(co_await posted_receive(made.qp, made.slot(i)));
    }
    co_return made;
  }

  [[nodiscard]] registered_slice slot(std::size_t index) const {
    return memory.slice(index * 9 * kib, 9 * kib);
  }

  task<> send(std::string hex, std::size_t size = 0) {
    const bytes packet = from_hex(hex, size);
    std::ranges::copy(packet, slot(0).bytes().begin());
    static_cast<void>(co_await qp.send(slot(0).slice(0, packet.size())));
  }

  task<> expect(std::string_view hex) {
    const work_completion got = must(co_await receives[seen].completion());
    CHECK(to_hex(slot(++seen).bytes().first(got.byte_length())) == to_hex(from_hex(hex)));
  }

  region memory;
  queue_pair qp;
  channel under_test;
  std::deque<receive_request> receives;
  std::size_t seen = 0;
};

}  // namespace adverb::test
