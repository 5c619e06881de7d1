#pragma once

#include <adverb/net/channel.hpp>
#include <adverb/net/channel_budget.hpp>
#include <adverb/net/detail/reply_estimate.hpp>
#include <adverb/net/rpc_stream.hpp>

#include <concepts>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <typeindex>

namespace adverb {

namespace detail {
class rpc_session;
struct served_call;
using connection_states = std::map<std::type_index, std::shared_ptr<void>>;
}  // namespace detail

/// Describes a call to its handler. It is valid until the handler returns.
class rpc_context : detail::pinned {
 public:
  /// The caller's channel, for one-sided operations on the grants. Do not send or receive on it.
  [[nodiscard]] adverb::channel& channel() const noexcept { return channel_; }
  [[nodiscard]] const std::string& peer_address() const noexcept { return channel_.peer_address(); }

  /// The time that remains of the caller's timeout, or empty if the call has none. The server
  /// counts from the handler's start, so the timeout expires earlier at the caller, by the time
  /// that the request took to get here.
  [[nodiscard]] std::optional<duration> time_left() const noexcept;

  /// The number of buffers in the caller's `call_options::grants`. They are released when the
  /// handler returns.
  [[nodiscard]] std::size_t grant_count() const noexcept {
    return grants_.size() / remote_slice::wire_size;
  }
  /// The grant at `index` in the caller's `call_options::grants`, or an invalid slice if there is
  /// none.
  [[nodiscard]] remote_slice grant(std::size_t index) const noexcept;

  /// Waits until the server's budget has space for a reply of `bytes`, and reserves that space for
  /// this call. A handler that suspends can await this just before it builds a large reply. The
  /// server then need not estimate the reply's size, so it neither delays the method's calls nor
  /// drops their replies.
  /// Errors: cancelled, disconnected.
  task<result<void>> reserve_reply(std::size_t bytes);

  /// Per-connection state: returns the connection's single instance of `T`. The instance is created
  /// on first use, and destroyed when the connection has ended and its last handler has returned.
  template <std::default_initializable T>
  T& state() {
    std::shared_ptr<void>& kept = states_[typeid(T)];
    if (!kept) kept = std::make_shared<T>();
    return *static_cast<T*>(kept.get());
  }

 private:
  friend class rpc_server;
  friend detail::rpc_session;

  rpc_context(detail::served_call& call, adverb::channel& connection,
              detail::connection_states& states, std::span<const std::byte> grants,
              std::optional<time_point> deadline) noexcept
      : call_(call), channel_(connection), states_(states), grants_(grants), deadline_(deadline) {}

  detail::served_call& call_;
  adverb::channel& channel_;
  detail::connection_states& states_;
  std::span<const std::byte> grants_;
  std::optional<time_point> deadline_;
};

struct rpc_server_options {
  /// How many calls and streams one connection may have open, from 1 to 65,536. Further calls wait
  /// at the client.
  std::uint32_t max_calls = 4096;
  /// The largest flow control window of a stream, from 256 KiB to 1 GiB: how many bytes a client
  /// may send ahead of the handler's receives. The window starts at 32 KiB. It grows only while
  /// receives have to wait because it is too small, and the server's budget has space.
  std::uint64_t stream_window_bytes = std::uint64_t{8} << 20U;
};

/// A table of RPC methods and their handlers. Pass it as the handler to `channel_listener::serve`,
/// on any number of reactors.
class rpc_server {
 public:
  /// Handles one call, and returns the reply, which may be the request message itself. A handler is
  /// cancelled when the caller is cancelled, when the call's timeout expires, and when the
  /// connection ends.
  using handler = std::function<task<result<message>>(rpc_context&, message request)>;
  /// Handles one stream. The stream ends when the handler returns: with the handler's error, or
  /// else as complete. The handler is cancelled in the same cases as a `handler`, and also when
  /// either end aborts the stream. If a cancelled handler returns success without having called
  /// `finish`, the stream fails, because messages may be missing.
  using stream_handler = std::function<task<result<void>>(rpc_context&, rpc_stream&)>;

  /// Throws `adverb::exception` for an option out of range.
  explicit rpc_server(rpc_server_options options = {});

  /// Registers the handler for `method`. Do not call this while the server is serving. Throws
  /// `adverb::exception` if the method already has a handler, or if its name is longer than 255
  /// bytes.
  void handle(std::string method, handler action);
  /// Like `handle`, for a method that clients call with `rpc_client::open_stream`.
  void handle_stream(std::string method, stream_handler action);

  /// Serves one peer, running its calls concurrently, until the connection ends. During a drain,
  /// the calls that have already arrived are answered. Later calls fail with `disconnected`, and
  /// have `not_executed` attached.
  task<void> operator()(channel peer) const;

 private:
  friend detail::rpc_session;

  friend detail::served_call;

  struct method {
    handler action;
    bool is_stream = false;
    mutable detail::reply_estimate replies;
  };
  using method_map = std::map<std::string, method, std::less<>>;

  void add(std::string name, method added);

  rpc_server_options options_;
  method_map handlers_;
  /// The budget for channels that were not accepted by `serve`, and so have none.
  server_budget own_budget_;
};

}  // namespace adverb
