#include "common/server.hpp"

#include "echo/echo.hpp"

namespace echo {
namespace {

adverb::task<void> send_back(adverb::channel peer) {
  while (const auto message = co_await peer.receive()) {
    const auto sent = co_await peer.send(message->bytes());
    if (!sent) break;
  }
}

}  // namespace

adverb::task<void> serve(std::string address, const sample::core_options& cores) {
  sample::server_process process;
  const adverb::reactor_group reactors{cores.group()};
  auto listener = (co_await adverb::channel::listen(address)).value();
  co_await process.run(listener.local_address(), listener.serve(send_back, {.reactors = &reactors}),
                       &reactors);
}

}  // namespace echo
