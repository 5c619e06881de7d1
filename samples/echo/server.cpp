#include "common/server.hpp"

#include "echo/echo.hpp"

namespace echo {
namespace {

/// Returns no error, because `serve` would then log every client that disconnects abruptly.
adverb::task<void> send_back(adverb::channel peer) {
  while (const auto message = co_await peer.receive()) {
    const auto sent = co_await peer.send(message->bytes());
    if (!sent) break;
  }
}

}  // namespace

adverb::task<adverb::result<void>> serve(std::string address, const server_options& options) {
  sample::server_process process;
  const adverb::reactor_group reactors{options.cores.group()};
  ADVERB_CO_TRY(auto listener,
                co_await adverb::channel::listen(address, {.secret = options.secret}));
  co_await process.run(listener.local_address(), listener.serve(send_back, {.reactors = &reactors}),
                       &reactors);
  co_return {};
}

}  // namespace echo
