#include "common/server.hpp"

#include <adverb/adverb.hpp>

#include <fmt/format.h>

#include <csignal>
#include <cstdio>
#include <utility>

#include "common/payload.hpp"

namespace sample {
namespace {

using adverb::errc;
using adverb::task;

struct server {
  adverb::listener listener;
  client_handler handler;
  std::size_t clients = 0;
};

void turn_away(adverb::connection_request& request, const adverb::error& why) {
  const std::string reason = why.message();
  fmt::print(stderr, "client {}: {}\n", request.peer_address(), reason);
  // This does nothing to a request that has had its answer.
  static_cast<void>(request.reject(bytes_of(reason.substr(0, adverb::max_reject_private_data))));
}

task<void> attend(server& self, adverb::connection_request request) {
  if (self.clients == max_clients) {
    co_return turn_away(request, adverb::error{errc::out_of_resources}.with_cause(
                                     fmt::format("the server has {} clients", max_clients)));
  }
  ++self.clients;
  const auto served = co_await self.handler(request);
  --self.clients;
  if (!served && served != errc::disconnected && served != errc::cancelled) {
    turn_away(request, served.error());
  }
}

task<void> take_clients(adverb::scope& clients, server& self) {
  for (;;) {
    auto request = co_await self.listener.next_request();
    if (request == errc::cancelled) co_return;
    clients.spawn(attend(self, std::move(request).value()));
  }
}

}  // namespace

task<void> serve_until_signal(std::string address, client_handler handler) {
  // First of all, so that a signal that answers the line below is never missed.
  adverb::signal_set signals{SIGINT, SIGTERM};

  auto listener = co_await adverb::listen(address);
  server self{.listener = std::move(listener).value(), .handler = std::move(handler)};
  fmt::print("listening on {}\n", self.listener.local_address());
  std::fflush(stdout);

  co_await adverb::when_any(signals.next(), adverb::with_scope(take_clients, std::ref(self)));
}

}  // namespace sample
