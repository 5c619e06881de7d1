#pragma once

#include <adverb/runtime/result.hpp>
#include <adverb/runtime/socket_address.hpp>

#include <optional>

// Why an IP address can't be used, where the kernel's `errno` value would not say, or mislead.

namespace adverb::detail {

/// Refuses, as `invalid_address`, what no connection can have as its local end.
result<void> check_local_address(const socket_address& local);
/// The same for its two ends.
result<void> check_peer_address(const socket_address& peer,
                                const std::optional<socket_address>& source);

/// For the `errno` value of creating, binding or listening on a socket or an rdma_cm id.
error explain_bind_error(int number, const socket_address& local);
/// The same for connecting.
error explain_connect_error(int number, const socket_address& peer,
                            const std::optional<socket_address>& source);

}  // namespace adverb::detail
