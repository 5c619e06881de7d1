#pragma once

#include <algorithm>
#include <span>
#include <string>

#include "support/connection.hpp"

namespace adverb::test {

inline task<listener> listening(queue_pair_options options = usual_options()) {
  const std::string at = address_under_test();
  co_return must(co_await listen(at, options));
}

/// Whether `arrived` is `sent`, perhaps followed by zeros.
inline bool carries(std::span<const std::byte> arrived, std::span<const std::byte> sent) {
  return arrived.size() >= sent.size() && same(arrived.first(sent.size()), sent) &&
         is_zero(arrived.subspan(sent.size()));
}

/// Connects to `server` while `answer(request)` deals with the request, and gives the outcome.
template <class Answer>
task<result<queue_pair>> connect_and_answer(listener& server, Answer& answer,
                                            std::span<const std::byte> private_data = {}) {
  auto serve = [&]() -> task<> {
    connection_request request = must(co_await server.next_request());
    co_await answer(request);
  };
  auto both =
      co_await when_all(connect(server.local_address(), usual_options(), private_data), serve());
  co_return std::move(std::get<0>(both));
}

}  // namespace adverb::test
