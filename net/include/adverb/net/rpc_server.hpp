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

/// What a handler knows of its call. It lasts until the handler returns.
class rpc_context : detail::pinned {
 public:
  /// For one-sided operations on the grants. Do not send or receive on it.
  [[nodiscard]] adverb::channel& channel() const noexcept { return channel_; }
  [[nodiscard]] const std::string& peer_address() const noexcept { return channel_.peer_address(); }

  /// What is left of the caller's timeout, counted from the handler's start. The
  /// caller's own clock runs out sooner, by the request's time on its way.
  [[nodiscard]] std::optional<duration> time_left() const noexcept;

  /// The caller's memory, in the order of its `call_options::grants`. Returning releases it.
  [[nodiscard]] std::size_t grant_count() const noexcept {
    return grants_.size() / remote_slice::wire_size;
  }
  /// An invalid slice if there is no such grant.
  [[nodiscard]] remote_slice grant(std::size_t index) const noexcept;

  /// Waits until the server has room for a reply of this size, and keeps that room for the call.
  /// A handler that suspends can await it just before it makes a large reply. The server then need
  /// not guess the size, and so neither delays the method's calls nor drops its replies. Errors:
  /// cancelled; disconnected.
  task<result<void>> reserve_reply(std::size_t bytes);

  /// The connection's one `T`, which is made on first use and goes after its last handler.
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
  /// How many calls and streams one connection may have open, from 1 to 65,536. Further ones wait
  /// at the client.
  std::uint32_t max_calls = 4096;
  /// The most that a client may send ahead of a stream handler's receives, from 256 KiB to 1 GiB.
  /// The window starts at 32 KiB, and grows only while it makes a receive wait and the server's
  /// budget has room.
  std::uint64_t stream_window_bytes = std::uint64_t{8} << 20U;
};

/// Methods and their handlers. Give it to `channel_listener::serve`, on any number of reactors.
class rpc_server {
 public:
  /// Gives the reply, which may be the request itself. It is asked to stop when the caller is, when
  /// the caller's timeout passes, and when the connection ends.
  using handler = std::function<task<result<message>>(rpc_context&, message request)>;
  /// Its return ends the stream, with its error or else as complete. It is stopped as a `handler`
  /// is, and when either end aborts the stream. Success after a stop counts only if it called
  /// `finish`.
  using stream_handler = std::function<task<result<void>>(rpc_context&, rpc_stream&)>;

  /// Throws `adverb::exception` for an option out of range.
  explicit rpc_server(rpc_server_options options = {});

  /// Not while it is serving. Throws `adverb::exception` if the method has a handler already, or a
  /// name of more than 255 bytes.
  void handle(std::string method, handler action);
  /// The same for a method that `rpc_client::open_stream` calls.
  void handle_stream(std::string method, stream_handler action);

  /// Runs the peer's calls concurrently, until the connection ends. In a server that drains, it
  /// answers the calls that have arrived, and fails later ones as `disconnected` and
  /// `not_executed`.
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
  /// For the channels that come from no `serve`, and so have no budget.
  server_budget own_budget_;
};

}  // namespace adverb
