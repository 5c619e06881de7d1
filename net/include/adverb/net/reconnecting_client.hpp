#pragma once

#include <adverb/net/channel_options.hpp>
#include <adverb/net/rpc_client.hpp>
#include <adverb/runtime/saturating_duration.hpp>

#include <chrono>
#include <concepts>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace adverb {

namespace detail {
class server_set;
}

struct reconnect_options {
  /// How long a call may wait for a server to be available, and how long it may be retried, counted
  /// from its first failure. It must be positive. This limit never cancels a call that is open at a
  /// server: use `call_options::timeout` for that.
  saturating_duration give_up_after = std::chrono::seconds{10};
  /// Options for each connection. If they name a domain, it must outlive the client.
  channel_options channel;
};

/// An RPC client for a service with one or more servers, any of which can answer any call. It
/// connects on first use, and reconnects when a call finds that a server is gone or draining. Use
/// it only on the thread of the reactor that first uses it.
///
/// Destroying the client fails its open calls and streams with `closed`, except those at a server
/// that is draining.
class reconnecting_client {
 public:
  /// Throws `adverb::exception` for an empty list, a malformed address or an option out of range.
  explicit reconnecting_client(std::vector<std::string> addresses,
                               const reconnect_options& options = {});
  template <std::convertible_to<std::string_view> Text>
  explicit reconnecting_client(const Text& address, const reconnect_options& options = {})
      : reconnecting_client(std::vector{std::string{std::string_view{address}}}, options) {}

  /// Makes an `rpc_client::call` on the connection that has the fewest open calls. The call is
  /// retried if that connection ends, or its server is draining or full, but only if the call
  /// failed as `not_executed` or is marked `idempotent`. An error from the handler is never
  /// retried. `options.timeout` covers all attempts together.
  /// Errors: those of `rpc_client::call` and `rpc_client::connect`. An error has `not_executed`
  /// attached only if no attempt can have run the handler.
  task<result<message>> call(std::string_view method, std::span<const std::byte> request = {},
                             call_options options = {});
  template <std::convertible_to<std::string_view> Text>
  task<result<message>> call(std::string_view method, const Text& request,
                             call_options options = {}) {
    return call(method, std::as_bytes(std::span{std::string_view{request}}), options);
  }
  template <std::convertible_to<std::span<const std::span<const std::byte>>> Parts>
  task<result<message>> call(std::string_view method, const Parts& request,
                             call_options options = {}) {
    return call_with_parts(method, request, options);
  }

  /// Waits for a server, and then calls `rpc_client::open_stream`. The stream stays with that
  /// server, and is not reopened if it fails.
  task<result<rpc_stream>> open_stream(std::string_view method, stream_options options = {});

 private:
  task<result<message>> call_with_parts(std::string_view method,
                                        std::span<const std::span<const std::byte>> request,
                                        call_options options);

  detail::handle<detail::server_set> servers_;
};

}  // namespace adverb
