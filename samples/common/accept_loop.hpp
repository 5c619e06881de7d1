#pragma once

#include <adverb/adverb.hpp>

#include <chrono>
#include <new>
#include <utility>

#include "common/output.hpp"

namespace sample {

/// Spawns the task `attend(request)` in `peers` for each connection request, until cancelled. If
/// memory runs out, the request is rejected. If the listener's device is removed, the loop waits
/// for the device to return. `attend` must outlive its tasks.
template <class Attend>
adverb::task<adverb::result<void>> take_requests(adverb::scope& peers, adverb::listener& listener,
                                                 const Attend& attend) {
  log_once log_shortage;
  for (bool short_of_memory = false;;) {
    try {
      if (std::exchange(short_of_memory, false)) {
        static_cast<void>(co_await adverb::sleep_for(std::chrono::milliseconds{20}));
      }
      adverb::result<adverb::connection_request> request = co_await listener.next_request();
      if (request == adverb::errc::cancelled) co_return {};
      if (request) {
        peers.spawn(attend(std::move(*request)));
      } else if (request == adverb::errc::device_failure) {
        static_cast<void>(co_await adverb::sleep_for(std::chrono::milliseconds{250}));
        const bool stopped = co_await adverb::stop_requested();
        if (stopped) co_return {};
      } else {
        co_return request.error();
      }
    } catch (const std::bad_alloc&) {
      log_shortage("out of memory: turning clients away");
      short_of_memory = true;
    }
    if (short_of_memory) {
      const bool stopped = co_await adverb::stop_requested();
      if (stopped) co_return {};
      co_await adverb::yield();
    }
  }
}

}  // namespace sample
