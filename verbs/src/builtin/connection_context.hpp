#pragma once

#include <adverb/runtime/error.hpp>

#include <cstdint>
#include <optional>

#include "completion_ring.hpp"
#include "key_table.hpp"
#include "soft_shared_queue.hpp"
#include "wire.hpp"

namespace adverb::detail::builtin {

/// What the two halves of a queue pair share.
struct connection_context {
  /// Keeps the first fault. The queue pair acts on it once the current call has unwound.
  [[gnu::cold, gnu::noinline]] void fail(const error& reason) noexcept {
    if (!fault) fault = reason;
  }

  [[gnu::cold, gnu::noinline]] void violate(const char* rule) noexcept {
    fail(error{errc::protocol_violation}.with_cause(rule));
  }

  const key_table& keys;
  completion_ring& send_completions;
  completion_ring& receive_completions;
  soft_shared_queue* shared_receives;  ///< Or null.
  std::uint32_t queue_pair_number;
  greeting own;
  greeting peer;
  std::optional<error> fault;
};

}  // namespace adverb::detail::builtin
