#include <adverb/adverb.hpp>

namespace {

adverb::task<void> tell_version(adverb::channel peer) {
  (co_await peer.send(ADVERB_VERSION)).value();
}

adverb::task<void> ask(std::string address) {
  adverb::channel server = (co_await adverb::channel::connect(address)).value();
  const adverb::message version = (co_await server.receive()).value();
  fmt::print("adverb {} works\n", version.text());
}

}  // namespace

int main() {
  adverb::reactor reactor;
  auto listener = reactor.run(adverb::channel::listen("127.0.0.1:0")).value();
  reactor.run(adverb::when_any(listener.serve(tell_version), ask(listener.local_address())));
}
