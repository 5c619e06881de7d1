// adverb inside libuv's loop.

#include <uv.h>

#include <exception>

#include "embed/service.hpp"

namespace {

struct guest {
  /// libuv's loop ends when it has no handle left.
  void leave() {
    uv_close(reinterpret_cast<uv_handle_t*>(&watcher), nullptr);
    uv_close(reinterpret_cast<uv_handle_t*>(&timer), nullptr);
  }

  static void on_readable(uv_poll_t* handle, int /*status*/, int /*events*/) {
    guest& self = *static_cast<guest*>(handle->data);
    try {
      self.reactor.run_ready();
    } catch (...) {
      // An exception must not pass through libuv's C code.
      self.failure = std::current_exception();
      self.leave();
    }
  }

  adverb::result<void> outcome;
  adverb::reactor reactor;
  uv_poll_t watcher{.data = this};
  uv_timer_t timer{};
  std::exception_ptr failure;
};

void run_in_libuv(const embed::settings& given) {
  uv_loop_t* const loop = uv_default_loop();
  guest self;
  const auto period = static_cast<std::uint64_t>(given.tick_interval.count());
  uv_timer_init(loop, &self.timer);
  uv_timer_start(&self.timer, [](uv_timer_t* /*timer*/) { embed::tick(); }, period, period);

  uv_poll_init(loop, &self.watcher, self.reactor.fd());
  uv_poll_start(&self.watcher, UV_READABLE, guest::on_readable);
  self.reactor.start(embed::listen_and_serve_echo(given), [&self](adverb::result<void> served) {
    self.outcome = std::move(served);
    self.leave();
  });

  uv_run(loop, UV_RUN_DEFAULT);
  uv_loop_close(loop);
  if (self.failure) std::rethrow_exception(self.failure);
  self.outcome.value();
}

}  // namespace

int main(int argc, char** argv) { return embed::main_with("libuv", run_in_libuv, argc, argv); }
