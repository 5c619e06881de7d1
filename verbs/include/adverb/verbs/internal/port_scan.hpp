#pragma once

#include <adverb/runtime/result.hpp>
#include <adverb/verbs/internal/fabric_settings.hpp>
#include <adverb/verbs/rdma_port.hpp>

#include <optional>
#include <vector>

namespace adverb::detail {

/// What this host has for RDMA just now. Taking one is slow.
struct port_scan {
  /// `near_node` is the NUMA node of the reactor that asks.
  static result<port_scan> take(const fabric_settings& settings, unsigned near_node);

  std::vector<device> devices;   ///< All of them, whatever the settings.
  std::vector<rdma_port> ports;  ///< As `rdma_port::list` gives them.
  /// Set if the settings name something that is not there.
  std::optional<error> mismatch;
};

[[nodiscard]] unsigned numa_node_of_this_thread() noexcept;
/// False on a host that plainly has no device, which saves a scan.
[[nodiscard]] bool host_may_have_rdma() noexcept;

}  // namespace adverb::detail
