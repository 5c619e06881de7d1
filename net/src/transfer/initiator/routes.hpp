#pragma once

#include <adverb/runtime/socket_address.hpp>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "transfer/protocol/transfer_wire.hpp"

namespace adverb::detail::transfers {

/// Where a rail goes from and to.
struct route {
  bool operator==(const route&) const = default;

  std::string address;
  std::optional<socket_address> source;
};

/// The ways to `address`, one from each source, likeliest first.
[[nodiscard]] std::vector<route> routes_to(const std::string& address,
                                           std::span<const socket_address> sources);

/// All routes to an engine that sent `greeting` over `first`, which leads the list. Each address
/// and each source is in at least one, with the partner that shares most of its IP address.
[[nodiscard]] std::vector<route> plan_routes(const route& first, const welcome& greeting,
                                             std::span<const socket_address> sources);

/// The same way over TCP, if the address leaves the transport open.
[[nodiscard]] std::optional<route> over_tcp(const route& way);
/// Whether the address allows shared memory.
[[nodiscard]] bool allows_mapping(const route& way);

}  // namespace adverb::detail::transfers
