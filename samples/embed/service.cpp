#include "embed/service.hpp"

#include "common/command_line.hpp"
#include "common/output.hpp"
#include "common/server.hpp"

namespace embed {

namespace {

bool serving = false;

/// Returns no error, because `serve` would then log every client that disconnects abruptly.
adverb::task<void> echo(adverb::channel peer) {
  for (adverb::result<void> sent; sent;) {
    const adverb::result<adverb::message> message = co_await peer.receive();
    if (!message) break;
    sent = co_await peer.send(message->bytes());
  }
}

}  // namespace

adverb::task<void> serve_echo(adverb::channel_listener listener) {
  sample::server_process process;
  serving = true;
  co_await process.run(listener.local_address(), listener.serve(echo));
}

adverb::task<adverb::result<void>> listen_and_serve_echo(settings given) {
  ADVERB_CO_TRY(auto listener, co_await adverb::channel::listen(given.address, given.channel));
  co_await serve_echo(std::move(listener));
  co_return {};
}

void tick() {
  static int ticks = 0;
  // The first line of output must be the one with the address.
  if (!serving) return;
  sample::announce(fmt::format("tick {}", ++ticks));
}

int main_with(const std::string& host_name, host_loop run, int argc, const char* const* argv) {
  adverb::duration interval = std::chrono::seconds{1};
  adverb::channel_options channel;
  sample::command_line line{"adverb-embed-" + host_name,
                            "Serves echo from inside a loop of " + host_name + "."};
  line.add_plain_command(
          "serve", "Serve clients until SIGINT or SIGTERM",
          [&](const std::string& at) {
            run({at, channel, std::chrono::ceil<std::chrono::milliseconds>(interval)});
          })
      .seconds("--tick", interval, "How often the host's own timer prints a line")
      .secret_file(channel.secret);
  return line.run(argc, argv);
}

}  // namespace embed
