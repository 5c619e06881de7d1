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
  /// How long a call may wait for a server, and from its first failure, go on being sent again. It
  /// must be positive. It never stops a call that is open; `call_options::timeout` does.
  saturating_duration give_up_after = std::chrono::seconds{10};
  /// For each connection. A domain that it names must outlive the client.
  channel_options channel;
};

/// Calls a service that has one or more servers, any of which can answer any call. It connects to
/// them on first use, and again when a call finds that a server has gone or is draining. It belongs
/// to the reactor that first uses it.
///
/// Destroying it fails the open calls and streams as `closed`, but for those at a draining server.
class reconnecting_client {
 public:
  /// Throws `adverb::exception` for an empty list, a malformed address or an option out of range.
  explicit reconnecting_client(std::vector<std::string> addresses,
                               const reconnect_options& options = {});
  template <std::convertible_to<std::string_view> Text>
  explicit reconnecting_client(const Text& address, const reconnect_options& options = {})
      : reconnecting_client(std::vector{std::string{std::string_view{address}}}, options) {}

  /// As `rpc_client::call`, on the connection that has the fewest open calls. If that connection
  /// ends, or its server is draining or full, the call is sent again, provided that it was
  /// `not_executed` or is `idempotent`. A handler's own error is final. `options.timeout` is for
  /// all tries together. Errors: those of `rpc_client::call` and `rpc_client::connect`. One carries
  /// `not_executed` only if that holds for every try.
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

  /// As `rpc_client::open_stream`, once it has a server. The stream stays with that server, and is
  /// never opened again.
  task<result<rpc_stream>> open_stream(std::string_view method, stream_options options = {});

 private:
  task<result<message>> call_with_parts(std::string_view method,
                                        std::span<const std::span<const std::byte>> request,
                                        call_options options);

  detail::handle<detail::server_set> servers_;
};

}  // namespace adverb
