#pragma once

#include <adverb/net/connection_request.hpp>
#include <adverb/verbs/internal/endpoint.hpp>
#include <adverb/verbs/internal/queue_pair_setup.hpp>

#include <memory>

#include "transport/challenge_book.hpp"

namespace adverb::detail {

struct pending_connection {
  pending_connection(connection_info known, queue_pair_setup setup)
      : info(std::move(known)), listener_setup(std::move(setup)) {}

  static pending_connection& of(const connection_request& request) noexcept {
    return request.pending();
  }
  /// As `endpoint::is_with_program`, if it is unanswered.
  void set_with_program(bool is) const noexcept {
    if (unanswered) unanswered->is_with_program = is;
  }

  /// As `connection_request::prepare_async`. Null stands for the listener's setup.
  task<result<queue_pair>> prepare(const queue_pair_setup* own_setup);

  connection_info info;
  queue_pair_setup listener_setup;
  std::shared_ptr<challenge_book> challenges;  ///< The listener's.
  std::unique_ptr<endpoint> unanswered;
};

}  // namespace adverb::detail
