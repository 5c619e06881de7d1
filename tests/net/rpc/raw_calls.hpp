#pragma once

// One end of RPC, played by hand on a bare channel.

#include <string>

#include "calling.hpp"
#include "net/raw_peer.hpp"

namespace adverb::test {

// Those of the first release, and those with every feature.
inline constexpr std::string_view client_hello = "61647672 00 01 0000 00000000";
inline constexpr std::string_view server_hello = "61647672 01 01 0000 02000000";
inline constexpr std::string_view current_client_hello = "61647672 00 01 0300 00000000";
inline constexpr std::string_view current_server_hello = "61647672 01 01 0300 02000000";

inline task<> say(channel& peer, std::string hex) {
  const bytes wire = from_hex(hex);
  must(co_await peer.send(wire));
}

inline task<> hear(channel& peer, std::string hex) {
  const message got = must(co_await peer.receive());
  CHECK(to_hex(got.bytes()) == to_hex(from_hex(hex)));
}

inline task<channel> greeted(const channel_listener& server,
                             std::string_view hello = client_hello) {
  channel peer = must(co_await channel::connect(server.local_address(), usual_channel_options()));
  co_await say(peer, std::string{hello});
  must(co_await peer.receive());
  co_return peer;
}

inline std::string call_of(std::string_view method, std::string_view request,
                           std::string_view id = "00000100") {
  return fmt::format("01 {:02x} 00 00 {} ffffffffffffffff {} {}", method.size(), id,
                     to_hex(std::as_bytes(std::span{method})), request);
}

}  // namespace adverb::test
