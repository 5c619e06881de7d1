#pragma once

#include <adverb/runtime/result.hpp>
#include <adverb/verbs/internal/endpoint.hpp>
#include <adverb/verbs/protection_domain.hpp>
#include <adverb/verbs/queue_pair.hpp>
#include <adverb/verbs/queue_pair_options.hpp>

#include <cstddef>
#include <memory>
#include <optional>
#include <span>

namespace adverb::detail {

class shared_receive_state;

/// Options that are safe to keep: they own what the caller's pointed to.
struct queue_pair_setup {
  explicit queue_pair_setup(const queue_pair_options& given);

  /// Refuses the values that no device takes.
  result<void> check() const;

  queue_pair_options options;
  std::optional<protection_domain> domain;
  std::optional<counted_ptr<shared_receive_state>> receive_queue;
  /// For a protocol that notices a dead peer by itself: how long it lets the peer be silent.
  std::optional<duration> outage;
};

/// Gives `connection` its queue pair, on this thread's reactor.
result<queue_pair> make_queue_pair(std::unique_ptr<endpoint> connection,
                                   const queue_pair_setup& setup);

result<void> check_private_data(std::span<const std::byte> data, std::size_t limit);

/// How errors name the setting up of a connection.
constexpr literal set_up_operation(role side) noexcept {
  return side == role::connecting ? literal{"connect to"} : literal{"accept from"};
}

}  // namespace adverb::detail
