// A server for the tests to limit and kill. It prints what the library logs.
//
// usage: adverb-test-echo-server ADDRESS [socket]

#include <adverb/adverb.hpp>

#include <linux/capability.h>
#include <sys/syscall.h>

#include <array>
#include <cstdio>

namespace {

using adverb::task;

/// Root is exempt from some limits.
void drop_capabilities() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, 2> none{};
  ::syscall(SYS_capset, &header, none.data());
}

void announce(const std::string& address) {
  fmt::print("listening on {}\n", address);
  std::fflush(stdout);
}

task<> echo(adverb::channel peer) {
  for (;;) {
    const auto message = co_await peer.receive();
    if (!message) co_return;
    static_cast<void>(co_await peer.send(message->bytes()));
  }
}

task<> serve_channels(std::string at) {
  adverb::channel_options options;
  options.liveness_limit = options.connection.timeout = std::chrono::hours{1};
  adverb::channel_listener server = (co_await adverb::channel::listen(at, options)).value();
  announce(server.local_address());
  (co_await server.serve(echo)).value();
}

task<> serve_sockets(adverb::address at) {
  const auto local = adverb::socket_address::parse(at.host(), at.port()).value();
  adverb::socket_listener server = adverb::socket_listener::listen(local).value();
  announce(server.local_address().to_string());
  for (;;) (co_await server.accept()).value();
}

}  // namespace

int main(int argc, char** argv) try {
  drop_capabilities();
  adverb::set_log_hook([](const adverb::error& failure) { fmt::print(stderr, "{}\n", failure); });
  adverb::reactor reactor{{.wait = adverb::wait_policy::sleep}};
  if (argc > 2) {
    reactor.run(serve_sockets(adverb::address::parse(argv[1]).value()));
  } else {
    reactor.run(serve_channels(argv[1]));
  }
} catch (const adverb::exception& failure) {
  fmt::print(stderr, "{}\n", failure.what());
  return 1;
}
