#pragma once

#include <adverb/runtime/result.hpp>
#include <adverb/runtime/socket_address.hpp>
#include <adverb/runtime/task.hpp>
#include <adverb/verbs/internal/queue_pair_setup.hpp>
#include <adverb/verbs/rdma_port.hpp>

#include <optional>
#include <vector>

#include "transport/transport_list.hpp"

namespace adverb::detail {

/// This host's end of the choice of a path, for a TCP connection or listener at one IP address.
struct host_ports {
  /// Slow, and for any thread. `near_node` is the NUMA node of the reactor.
  static result<host_ports> find(const fabric_settings& settings, const socket_address& ip,
                                 unsigned near_node) noexcept;
  static task<result<host_ports>> find_off_reactor(const queue_pair_setup& setup,
                                                   socket_address ip);

  /// Keeps those on which `setup` can make a queue pair, and no more than a transport list holds.
  void narrow_to(const queue_pair_setup& setup) noexcept;
  /// Whether only rdma_cm reaches the device at the IP address.
  [[nodiscard]] bool address_needs_cm() const noexcept {
    return at_address && !at_address->capabilities().manual_connections;
  }

  std::vector<device> devices;
  /// The one that rdma_cm would take for the IP address.
  std::optional<device> at_address;
  /// These two go side by side, best first.
  std::vector<rdma_port> ports;
  std::vector<listed_port> described;
};

/// Fails if the settings name a device, port, GID or partition that this host lacks.
task<result<void>> check_hardware_settings(const queue_pair_setup& setup);

}  // namespace adverb::detail
