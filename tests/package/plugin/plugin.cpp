#include <adverb/adverb.hpp>

#include <optional>
#include <system_error>

namespace {

int seven() { return 7; }

/// Uses each part of the library that keeps state for a thread or for the process.
adverb::task<bool> work(std::string address) {
  (co_await adverb::sleep_for(std::chrono::milliseconds{1})).value();
  co_await adverb::yield();
  const adverb::result<int> on_the_pool = co_await adverb::run_blocking(&seven);

  adverb::channel_listener listener = (co_await adverb::channel::listen(address)).value();
  auto both =
      adverb::when_all(listener.accept(), adverb::channel::connect(listener.local_address()));
  auto [server, client] = co_await both;
  const adverb::region inbox = server.value().domain().allocate(64).value();
  (co_await client.value().send("hello")).value();
  const adverb::result<std::size_t> size = co_await server->receive(inbox);
  (co_await client->close()).value();

  const adverb::result<adverb::message> after_the_end = co_await server->receive();
  (co_await server->close()).value();
  co_return on_the_pool.value() == 7 && size.value() == 5 &&
      std::error_code{after_the_end.error()} ==
          adverb::errc::end_of_stream&& adverb::reactor_counters::current().completions > 0;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] bool run_on_own_reactor(const char* address) {
  return adverb::reactor{}.run(work(address));
}

extern "C" [[gnu::visibility("default")]] void make_task(const char* address,
                                                         std::optional<adverb::task<bool>>& into) {
  into.emplace(work(address));
}
