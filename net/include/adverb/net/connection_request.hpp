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

/// A peer's request to connect. It has no queue pair yet, so it may be moved to another thread,
/// whose reactor then owns the connection. It may outlive its listener.
///
/// Answer a request once, with `accept`, `prepare`, `prepare_async` or `reject`. A second answer
/// fails with `invalid_state`. Destroying an unanswered request rejects it.
class connection_request {
 public:
  explicit connection_request(std::unique_ptr<detail::pending_connection> pending) noexcept;
  connection_request(connection_request&& other) noexcept;
  connection_request& operator=(connection_request&& other) noexcept;
  ~connection_request();

  /// Accepts the connection: `prepare` and `queue_pair::establish` in one step. No receive is
  /// posted yet when the peer learns that it is connected. So unless RNR retries are enabled (see
  /// `rnr_retry`), the peer must not send until this end has told it that a receive is posted.
  task<result<queue_pair>> accept(std::span<const std::byte> private_data = {});

  /// Returns an unconnected queue pair, created with the listener's options or with `options`. Post
  /// receives on the queue pair, and then await its `establish`. This blocks while an RDMA device
  /// creates the QP, which can take milliseconds.
  /// Errors: invalid_argument, too_large, out_of_resources; no_device, if the domain does not
  /// include the device on which the request arrived.
  result<queue_pair> prepare();
  result<queue_pair> prepare(const queue_pair_options& options);
  /// Like `prepare`, but does not block the reactor. The call itself copies the options and marks
  /// the request as answered, so neither the options nor the request need outlive the task.
  /// Errors: those of `prepare`; cancelled.
  task<result<queue_pair>> prepare_async();
  task<result<queue_pair>> prepare_async(const queue_pair_options& options);

  /// Rejects the request. The peer's `connect` fails with `rejected`, and `private_data` is
  /// attached to that error.
  /// Errors: too_large, which leaves the request unanswered.
  result<void> reject(std::span<const std::byte> private_data = {});

  /// The private data that the peer passed to `connect`, possibly padded with zeros.
  [[nodiscard]] std::span<const std::byte> peer_private_data() const noexcept;
  [[nodiscard]] const std::string& peer_address() const noexcept;
  [[nodiscard]] const adverb::device& device() const noexcept;

 private:
  friend detail::pending_connection;
  [[nodiscard]] detail::pending_connection& pending() const noexcept;

  std::unique_ptr<detail::pending_connection> pending_;
};

}  // namespace adverb
