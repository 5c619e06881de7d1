#pragma once

#include <adverb/runtime/detail/timer.hpp>

#include <optional>
#include <string>
#include <vector>

#include "dial.hpp"
#include "transport_table.hpp"

namespace adverb::detail {

/// One attempt to connect, within one timeout, over the transports that it is told to use.
class dialer : pinned {
 public:
  dialer(const queue_pair_setup& its_setup, const handshake& finish) noexcept
      : setup(its_setup), finish_(finish) {}

  /// The peer's IP addresses that suit the source: at least one.
  task<result<std::vector<socket_address>>> candidates_for(const address& peer) const;
  task<result<void>> call_by_scheme(result<address> peer);
  /// Gives `reached` its queue pair, and runs the handshake.
  task<result<void>> finish(std::unique_ptr<endpoint> reached);

  [[nodiscard]] duration time_left() const noexcept { return deadline_ - now(); }

  const queue_pair_setup& setup;
  /// For `queue_pair::passed_over`.
  std::string passed_over;
  /// Set if time ran out while the domain's memory was being registered with this device.
  std::optional<device> unprepared;

 private:
  task<result<void>> call_by_ip(const address& peer, const transport_calls& calls);
  /// Notes the first address whose handshake was cut short for the sake of the others.
  task<result<void>> call_in_turn(std::vector<socket_address> candidates,
                                  const transport_calls& calls,
                                  std::optional<socket_address>& silent);

  const handshake& finish_;
  time_point deadline_ = deadline_after(setup.options.timeout);
};

/// For an address without a scheme: asks the listener what it has, and tries those in order.
task<result<void>> call_by_best_transport(dialer& caller, const address& peer);

}  // namespace adverb::detail
