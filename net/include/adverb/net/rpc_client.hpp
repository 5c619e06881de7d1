#pragma once

#include <adverb/net/channel.hpp>
#include <adverb/net/rpc_stream.hpp>
#include <adverb/runtime/saturating_duration.hpp>

#include <concepts>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace adverb {

namespace detail {
class rpc_client_state;
class server_set;
}  // namespace detail

struct call_options {
  /// Like `with_timeout`, but the handler knows of it, and is stopped by its own clock too.
  optional_duration timeout;
  /// Memory that the handler may reach, up to 255 parts. Each is exposed for the call, as by
  /// `channel::expose_async`, and revoked before the call returns, however it ends.
  std::span<const lent_memory> grants;
  /// Running it twice does no harm, so a `reconnecting_client` may send it again when its outcome
  /// is unknown. An `rpc_client` never does.
  bool idempotent = false;
};

struct stream_options {
  /// For the whole stream, from its opening. The handler knows of it, as for a call.
  optional_duration timeout;
  /// The most that the server may send ahead of this end's receives, from 256 KiB to 1 GiB. The
  /// window starts at 256 KiB, and grows only while it makes a receive wait.
  std::uint64_t window_bytes = std::uint64_t{8} << 20U;
};

/// What an error carries that came from a handler, and is not this connection's own:
/// `error.attachment<handler_error>()`.
struct handler_error {
  std::string message;  ///< Its first 1024 bytes.
};

/// What an error carries if no handler ran for the call, nor ever will. With neither this nor a
/// `handler_error`, it is unknown whether one ran.
struct not_executed {};

/// Calls an `rpc_server`'s methods. Any number of coroutines may call at once, and their calls
/// finish in any order. It belongs to the reactor that made it.
///
/// Destroying it fails the open calls and streams as `closed`, and ends the connection.
class rpc_client {
 public:
  /// Errors: those of `channel::connect`; protocol_violation, if the peer is no RPC server.
  static task<result<rpc_client>> connect(std::string_view to, const channel_options& options = {});

  explicit rpc_client(detail::counted_ptr<detail::rpc_client_state> state) noexcept
      : state_(std::move(state)) {}

  /// Gives the handler's reply. While the server's limit of calls is open, it waits its turn.
  /// What the arguments view must outlive the await.
  /// Stop: the handler is asked to stop, a large request or reply goes no further, and the
  /// connection lives on. A call with grants waits for the handler to let go of them, and ends the
  /// connection if that takes longer than `grant::revoke` waits.
  /// Errors: the handler's own, with its code, but remote_failure for its `cancelled`;
  /// handler_failed, if it threw; unsupported, for an unknown method; too_large; cancelled;
  /// timed_out; closed; disconnected; out_of_resources, at either end.
  task<result<message>> call(std::string_view method, std::span<const std::byte> request = {},
                             call_options options = {});
  template <std::convertible_to<std::string_view> Text>
  task<result<message>> call(std::string_view method, const Text& request,
                             call_options options = {}) {
    return call(method, std::as_bytes(std::span{std::string_view{request}}), options);
  }
  /// A request from several parts, which are not joined first. The list, too, must outlive the
  /// await.
  template <std::convertible_to<std::span<const std::span<const std::byte>>> Parts>
  task<result<message>> call(std::string_view method, const Parts& request,
                             call_options options = {}) {
    return call_with_parts(method, request, options);
  }

  /// Begins a streaming call, which counts as an open call until its handler returns. It does not
  /// wait for the server, so a refusal comes from the stream's own operations.
  /// Errors, all with `not_executed`: unsupported, if the server has no streams; invalid_argument;
  /// too_large; cancelled; timed_out; closed; disconnected; out_of_resources.
  task<result<rpc_stream>> open_stream(std::string_view method, stream_options options = {});

  /// Success while new calls can be made. It is `disconnected` once the server has said that it is
  /// draining, although the open calls go on. After the connection's end it gives the reason.
  result<void> status() const;

  /// Gives the client up, but lets its open calls and streams finish. The connection is closed
  /// after the last of them.
  void close_when_idle() && noexcept;

  /// For one-sided operations, addresses and closing. Do not send or receive on it.
  [[nodiscard]] adverb::channel& channel() const noexcept;

 private:
  friend detail::server_set;

  task<result<message>> call_with_parts(std::string_view method,
                                        std::span<const std::span<const std::byte>> request,
                                        call_options options);

  detail::handle<detail::rpc_client_state> state_;
};

}  // namespace adverb
