#pragma once

#include <adverb/runtime/result.hpp>
#include <adverb/runtime/task.hpp>
#include <adverb/verbs/device.hpp>
#include <adverb/verbs/queue_pair.hpp>
#include <adverb/verbs/queue_pair_options.hpp>

#include <cstddef>
#include <memory>
#include <span>
#include <string>

namespace adverb {

namespace detail {
struct pending_connection;
}

/// A peer that asks to connect. It has no queue pair yet, so it may be moved to another thread,
/// whose reactor then gets the connection. It may outlive its listener.
///
/// Answer it once, with `accept`, `prepare`, `prepare_async` or `reject`; a second answer is
/// `invalid_state`. Destroying it unanswered rejects it.
class connection_request {
 public:
  explicit connection_request(std::unique_ptr<detail::pending_connection> pending) noexcept;
  connection_request(connection_request&& other) noexcept;
  connection_request& operator=(connection_request&& other) noexcept;
  ~connection_request();

  /// `prepare` and `establish` in one step. Unless the peer's messages may wait for a receive
  /// (see `rnr_retry`), it must not send before it has heard that one is posted.
  task<result<queue_pair>> accept(std::span<const std::byte> private_data = {});

  /// Gives the unconnected queue pair, made with the listener's options or with these. Post
  /// receives on it, then await its `establish`. It blocks while an RDMA device makes the queue
  /// pair, which can take milliseconds.
  /// Errors: invalid_argument, too_large, out_of_resources; no_device, if the domain does not span
  /// the device that the peer came to.
  result<queue_pair> prepare();
  result<queue_pair> prepare(const queue_pair_options& options);
  /// The same without blocking the reactor. The options are copied, and the request counts as
  /// answered, during the call itself, so neither needs to outlive the task. Errors: also
  /// cancelled.
  task<result<queue_pair>> prepare_async();
  task<result<queue_pair>> prepare_async(const queue_pair_options& options);

  /// The peer's `connect` fails as `rejected`, with `private_data` attached.
  /// Errors: too_large, which leaves the request unanswered.
  result<void> reject(std::span<const std::byte> private_data = {});

  /// What the peer gave to `connect`, perhaps followed by zeros.
  [[nodiscard]] std::span<const std::byte> peer_private_data() const noexcept;
  [[nodiscard]] const std::string& peer_address() const noexcept;
  [[nodiscard]] const adverb::device& device() const noexcept;

 private:
  friend detail::pending_connection;
  [[nodiscard]] detail::pending_connection& pending() const noexcept;

  std::unique_ptr<detail::pending_connection> pending_;
};

}  // namespace adverb
