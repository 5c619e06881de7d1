#pragma once

#include "net/heap/lives.hpp"

#include <future>
#include <string>

namespace adverb::test {

/// Runs a service on a reactor of its own for as long as it lives.
class server_thread : adverb::detail::pinned {
 public:
  explicit server_thread(service& served, const reactor_group* handlers = nullptr,
                         const channel_options& options = usual_channel_options())
      : options_(options), address_(address_under_test()) {
    ended_ = submit(thread_[0], &server_thread::serve, this, &served, handlers);
    ready_.get_future().get();
  }
  ~server_thread() {
    thread_[0].post([this] { stopping_.set(); });
    CHECK(ended_.get().has_value());
  }

  [[nodiscard]] const std::string& address() const noexcept { return address_; }
  [[nodiscard]] const mailbox& mail() const noexcept { return thread_[0]; }

 private:
  task<result<void>> serve(service* served, const reactor_group* handlers) {
    channel_listener listener = (co_await channel::listen(address_, options_)).value();
    address_ = listener.local_address();
    const serve_options serving{.reactors = handlers, .drain_period = 0s};
    auto race = co_await when_any(served->serve(listener, serving), announce_and_wait());
    co_return race.winner == 1 ? std::get<0>(race.results) : error{errc::closed, "serve"};
  }

  task<> announce_and_wait() {
    // By then the server has started.
    for (int i = 0; i < 3; ++i) co_await yield();
    ready_.set_value();
    static_cast<void>(co_await stopping_.wait());
  }

  channel_options options_;
  std::string address_;
  std::promise<void> ready_;
  event stopping_;
  std::future<result<void>> ended_;
  reactor_group thread_{{.count = 1, .reactor = {.wait = wait_policy::sleep}}};
};

}  // namespace adverb::test
