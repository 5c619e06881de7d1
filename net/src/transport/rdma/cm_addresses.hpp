#pragma once

#include <adverb/runtime/result.hpp>
#include <adverb/runtime/socket_address.hpp>
#include <adverb/verbs/device.hpp>
#include <adverb/verbs/internal/fabric_settings.hpp>

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "cm_id.hpp"

// Which of this host's IP addresses lead rdma_cm to a device. All of these calls are slow.

namespace adverb::detail {

struct interface_address {
  socket_address ip;
  std::uint8_t subnet_bits;  ///< Of its GID.
};

struct device_port {
  bool operator==(const device_port&) const = default;

  device on;
  std::uint8_t number;
};

[[nodiscard]] inline bool is_wildcard(const socket_address& ip) noexcept {
  return gid_of(ip) == rdma_gid{} || gid_of(ip) == mapped_ipv4.start;
}

/// Without those of loopback.
[[nodiscard]] std::vector<interface_address> interface_addresses();
[[nodiscard]] std::optional<device_port> port_serving(const socket_address& local);

/// With the remedy of the addresses that have a device.
error no_device_because(errc code, std::string_view cause);
/// For ENODEV from librdmacm.
error explain_missing_device();

/// A new id, with the settings' type of service.
result<std::shared_ptr<cm_id>> create_id(const fabric_settings& settings);
/// Fails if the address is not a wildcard, and its device can't or may not be used.
result<void> bind_id(cm_id& id, const socket_address& local, const fabric_settings& settings);
/// For an id that has a device.
result<void> check_port_is_allowed(const rdma_cm_id& id, const fabric_settings& settings);
/// librdmacm tells devices apart by their node GUIDs, which SR-IOV functions may lack.
[[nodiscard]] bool any_device_lacks_a_guid() noexcept;

}  // namespace adverb::detail
