#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "support/connection.hpp"

namespace adverb::test {

/// Both ends of a channel, on this thread's reactor.
struct channel_pair {
  channel client;
  channel server;
};

/// With `usual_options()`, and patience for a peer on a loaded machine.
[[nodiscard]] channel_options usual_channel_options();
/// The same, but a grant that the peer holds on to is soon revoked by force.
[[nodiscard]] channel_options with_short_grace();

task<channel_listener> listening_for_channels(channel_options options = usual_channel_options());
task<channel_pair> connected_channels(channel_options options = usual_channel_options());
task<channel_pair> channels_to(channel_listener& server,
                               channel_options options = usual_channel_options());

/// Channels that are made while this lives do without the given features of the protocol.
class without_features : adverb::detail::pinned {
 public:
  explicit without_features(const char* names);
  ~without_features();

 private:
  std::string before_;
};

/// Sends `pattern(size, seed)`.
task<> send_pattern(channel& to, std::size_t size, std::size_t seed);
/// Checks that the next message is that.
task<> expect_pattern(channel& from, std::size_t size, std::size_t seed);
/// Checks that a message gets through, each way.
task<> check_alive(channel_pair& link);

/// A handler for `serve`.
task<> echo_messages(channel peer);
/// Checks that `server` sends a message back.
task<> check_echoed(channel& server, std::size_t size = 100, std::size_t seed = 1);

/// Runs `use` beside `serving`, which is then stopped and must end well.
task<> while_serving(task<result<void>> serving, task<> use);

/// Collects what the library logs while it lives.
class log_capture : adverb::detail::pinned {
 public:
  log_capture() {
    set_log_hook([this](const error& failure) { entries.push_back(failure); });
  }
  ~log_capture() { set_log_hook({}); }

  std::vector<error> entries;
};

}  // namespace adverb::test
