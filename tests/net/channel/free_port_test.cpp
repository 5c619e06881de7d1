#include <adverb/runtime/file_descriptor.hpp>

#include <sys/socket.h>

#include <deque>

#include "support/channel_pair.hpp"

namespace adverb::test {
namespace {

CONFORMANCE_CASE("a port that rdma_cm chose, and that a TCP socket holds, is passed over") {
  raise_descriptor_limit();
  // One in twenty of the ports that the kernel chooses from.
  const socket_address anywhere = must(socket_address::parse("0.0.0.0"));
  std::deque<file_descriptor> holders;
  while (holders.size() < 1400) {
    const int holder = holders.emplace_back(::socket(AF_INET, SOCK_STREAM, 0)).get();
    REQUIRE(::bind(holder, anywhere.native_handle(), anywhere.native_size()) == 0);
  }
  for (int i = 0; i < 150; ++i) {
    channel_listener server = co_await listening_for_channels();
    channel_pair link = co_await channels_to(server);
    co_await check_alive(link);
  }
}

}  // namespace
}  // namespace adverb::test
