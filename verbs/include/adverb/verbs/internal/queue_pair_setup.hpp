#pragma once

#include <adverb/runtime/result.hpp>
#include <adverb/verbs/internal/endpoint.hpp>
#include <adverb/verbs/internal/fabric_settings.hpp>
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

  /// Whether the domain and the shared receive queue allow a queue pair there.
  [[nodiscard]] bool can_use(const device& on) const noexcept;
  /// For a protocol that ends the connection by itself once the peer is silent for `limit`. Unless
  /// the options say otherwise, the device then goes on retrying for most of that time.
  void ride_out(duration limit) noexcept;

  queue_pair_options options;
  /// `check` gives its error.
  result<fabric_settings> fabric;
  std::optional<protection_domain> domain;
  std::optional<counted_ptr<shared_receive_state>> receive_queue;
  bool retries_most = false;  ///< Asks for 7 retries, which the options may not.
};

/// Gives `connection` its queue pair, on this thread's reactor.
result<queue_pair> make_queue_pair(std::unique_ptr<endpoint> connection,
                                   const queue_pair_setup& setup);

/// The same with all slow work done off the reactor. `setup` must outlive it.
task<result<queue_pair>> make_queue_pair_off_reactor(std::unique_ptr<endpoint> connection,
                                                     const queue_pair_setup& setup);
/// Registers the regions of the setup's domain with `on`, if that is still to do.
/// Stop: returns at once, and the work goes on.
task<result<void>> prepare_domain(const queue_pair_setup& setup, const device& on);

result<void> check_private_data(std::span<const std::byte> data, std::size_t limit);

/// How errors name the setting up of a connection.
constexpr literal set_up_operation(role side) noexcept {
  return side == role::connecting ? literal{"connect to"} : literal{"accept from"};
}

}  // namespace adverb::detail
