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
  /// A timeout like `with_timeout`, except that it is also sent to the server. The handler can read
  /// `rpc_context::time_left`, and the server cancels the handler by its own clock.
  optional_duration timeout;
  /// Up to 255 buffers that the handler may access with one-sided operations. Each is exposed for
  /// the call, as by `channel::expose_async`, and is revoked before the call returns, whatever the
  /// outcome.
  std::span<const lent_memory> grants;
  /// Set this if running the call twice does no harm. A `reconnecting_client` may then retry the
  /// call when its outcome is unknown. An `rpc_client` never retries.
  bool idempotent = false;
};

struct stream_options {
  /// A timeout for the whole stream, counted from its opening. It is sent to the server, like
  /// `call_options::timeout`.
  optional_duration timeout;
  /// The largest flow control window, from 256 KiB to 1 GiB: how many bytes the server may send
  /// ahead of this end's receives. The window starts at 256 KiB, and grows only while receives have
  /// to wait because it is too small.
  std::uint64_t window_bytes = std::uint64_t{8} << 20U;
};

/// Attached to an error that came from the handler, and not from the connection. Get it with
/// `error.attachment<handler_error>()`.
struct handler_error {
  std::string message;  ///< The first 1024 bytes of the error's text.
};

/// Attached to an error if the call's handler has not run and never will. If an error has neither
/// this nor a `handler_error` attached, the handler may or may not have run.
struct not_executed {};

/// Calls the methods of an `rpc_server`. Any number of coroutines may call at once, and their calls
/// finish in any order. Use it only on the thread of the reactor that created it.
///
/// Destroying the client fails its open calls and streams with `closed`, and ends the connection.
class rpc_client {
 public:
  /// Errors: those of `channel::connect`; protocol_violation, if the peer is not an RPC server.
  static task<result<rpc_client>> connect(std::string_view to, const channel_options& options = {});

  explicit rpc_client(detail::counted_ptr<detail::rpc_client_state> state) noexcept
      : state_(std::move(state)) {}

  /// Calls `method`, and returns the handler's reply. While the connection has the server's
  /// `max_calls` open, the call waits.
  /// Buffers: the memory that the arguments refer to must outlive the await.
  /// Cancellation: cancels the handler, and abandons a large request or reply that is still being
  /// sent. The connection stays open. A call with grants first waits for the handler to release
  /// them, and ends the connection if that exceeds the time limit of `grant::revoke`.
  /// Errors: the handler's error, with its code, except that a handler's `cancelled` arrives as
  /// remote_failure; handler_failed, if the handler threw; unsupported, for an unknown method;
  /// too_large; cancelled; timed_out; closed; disconnected; out_of_resources, at either end.
  task<result<message>> call(std::string_view method, std::span<const std::byte> request = {},
                             call_options options = {});
  template <std::convertible_to<std::string_view> Text>
  task<result<message>> call(std::string_view method, const Text& request,
                             call_options options = {}) {
    return call(method, std::as_bytes(std::span{std::string_view{request}}), options);
  }
  /// Sends the concatenation of several parts as the request, without joining them in a buffer
  /// first.
  /// Buffers: both the parts and the list of them must outlive the await.
  template <std::convertible_to<std::span<const std::span<const std::byte>>> Parts>
  task<result<message>> call(std::string_view method, const Parts& request,
                             call_options options = {}) {
    return call_with_parts(method, request, options);
  }

  /// Opens a stream, which counts as an open call until its handler returns. This does not wait for
  /// the server. If the server will not run the handler, the stream's own operations report that.
  /// Errors: unsupported, if the server does not support streams; invalid_argument; too_large;
  /// cancelled; timed_out; closed; disconnected; out_of_resources. Each has `not_executed`
  /// attached.
  task<result<rpc_stream>> open_stream(std::string_view method, stream_options options = {});

  /// Returns success while new calls can be made. Returns `disconnected` once the server has
  /// announced that it is draining, although open calls continue. After the connection has ended,
  /// returns the reason.
  result<void> status() const;

  /// Consumes the client, but lets its open calls and streams finish. The connection is closed
  /// after the last of them.
  void close_when_idle() && noexcept;

  /// The underlying channel, for one-sided operations, addresses and closing. Do not send or
  /// receive on it.
  [[nodiscard]] adverb::channel& channel() const noexcept;

 private:
  friend detail::server_set;

  task<result<message>> call_with_parts(std::string_view method,
                                        std::span<const std::span<const std::byte>> request,
                                        call_options options);

  detail::handle<detail::rpc_client_state> state_;
};

}  // namespace adverb
