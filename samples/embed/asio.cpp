// adverb inside Asio's loop, with Asio's coroutines awaiting adverb's.

#include <utility>  // Asio 1.22 needs it first.

#include <asio/co_spawn.hpp>
#include <asio/io_context.hpp>
#include <asio/posix/stream_descriptor.hpp>
#include <asio/post.hpp>
#include <asio/steady_timer.hpp>
#include <asio/use_awaitable.hpp>

#include "embed/service.hpp"

namespace {

/// Wraps an adverb task or operation as an Asio operation. Asio's cancellation cancels `work`.
template <adverb::awaitable Work>
auto in_asio(Work work) {
  using value = adverb::await_result_t<Work>;
  const auto start = [](auto handler, Work started) {
    auto slot = asio::get_associated_cancellation_slot(handler);
    auto resume = [handler = std::move(handler)](value outcome) mutable {
      asio::get_associated_cancellation_slot(handler).clear();
      // The handler might destroy the reactor, so it must not run inside the reactor.
      const auto executor = asio::get_associated_executor(handler);
      asio::post(executor, [handler = std::move(handler), outcome = std::move(outcome)]() mutable {
        handler(std::move(outcome));
      });
    };
    const adverb::task_handle handle =
        adverb::reactor::current().start(std::move(started), std::move(resume));
    if (slot.is_connected())
      slot.assign([handle](asio::cancellation_type /*how*/) { handle.request_stop(); });
  };
  return asio::async_initiate<const asio::use_awaitable_t<>, void(value)>(
      start, asio::use_awaitable, std::move(work));
}

asio::awaitable<void> drive(adverb::reactor& reactor) {
  // Asio closes the descriptor that it is given, so it gets a duplicate.
  asio::posix::stream_descriptor ready{co_await asio::this_coro::executor, ::dup(reactor.fd())};
  for (;;) {
    co_await ready.async_wait(asio::posix::descriptor_base::wait_read, asio::use_awaitable);
    reactor.run_ready();
  }
}

asio::awaitable<void> keep_ticking(std::chrono::milliseconds interval) {
  for (asio::steady_timer timer{co_await asio::this_coro::executor};; embed::tick()) {
    timer.expires_after(interval);
    co_await timer.async_wait(asio::use_awaitable);
  }
}

asio::awaitable<void> start_service(asio::io_context& loop, embed::settings given) {
  auto listening = in_asio(adverb::channel::listen(given.address, given.channel));
  adverb::result<adverb::channel_listener> listener = co_await std::move(listening);
  adverb::reactor::current().start(embed::serve_echo(std::move(listener).value()),
                                   [&loop] { loop.stop(); });
}

void run_in_asio(const embed::settings& given) {
  asio::io_context loop;
  adverb::reactor reactor;
  const auto rethrow = [](const std::exception_ptr& failure) {
    if (failure) std::rethrow_exception(failure);
  };
  asio::co_spawn(loop, drive(reactor), rethrow);
  asio::co_spawn(loop, keep_ticking(given.tick_interval), rethrow);
  asio::co_spawn(loop, start_service(loop, given), rethrow);
  loop.run();
}

}  // namespace

int main(int argc, char** argv) { return embed::main_with("asio", run_in_asio, argc, argv); }
