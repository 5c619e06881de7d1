#pragma once

#include "support/channel_pair.hpp"

namespace adverb::test {

using reply_task = task<result<message>>;

inline reply_task echo_request(rpc_context& /*call*/, message request) { co_return request; }

/// Serves `methods`, with "echo" added, while `use(client)` runs.
template <class Use>
task<> with_client(rpc_server& methods, Use& use,
                   channel_options options = usual_channel_options()) {
  methods.handle("echo", echo_request);
  channel_listener server = co_await listening_for_channels(options);
  auto connect_and_use = [&]() -> task<> {
    rpc_client client = must(co_await rpc_client::connect(server.local_address(), options));
    co_await use(client);
  };
  co_await while_serving(server.serve(methods), connect_and_use());
}

inline task<> check_callable(rpc_client& client) {
  const message reply = must(co_await client.call("echo", "still here"));
  CHECK(reply.text() == "still here");
}

}  // namespace adverb::test
