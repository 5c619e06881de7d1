#pragma once

#include <adverb/net/connection_request.hpp>
#include <adverb/runtime/detail/counted.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/runtime/task.hpp>
#include <adverb/verbs/device.hpp>
#include <adverb/verbs/queue_pair.hpp>
#include <adverb/verbs/queue_pair_options.hpp>

#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace adverb {

namespace detail {
class listener_state;
}

/// Takes connections at one address. It belongs to the reactor that made it. Destroying it closes
/// it; the connections that it made live on.
class listener {
 public:
  explicit listener(detail::counted_ptr<detail::listener_state> state) noexcept
      : state_(std::move(state)) {}

  /// The next peer that asks to connect. A server answers each in a task of its own, so that a
  /// slow peer holds up no other.
  /// Stop: loses no request.
  /// Errors: cancelled, closed; device_failure, while the device of an `rdma://` address is gone.
  task<result<connection_request>> next_request();

  /// Accepts the next peer, passing over those that go away during the handshake.
  /// Errors: those of `next_request` and `connection_request::prepare`.
  task<result<queue_pair>> accept();

  /// Frees the address at once, and turns away the peers that have not been taken.
  void close() noexcept;

  /// The address as bound, with the real port, as in "tcp://127.0.0.1:40123".
  [[nodiscard]] const std::string& local_address() const noexcept;
  /// The RDMA device that had the listener's IP address when it began to listen. Empty for a
  /// wildcard, and for an address without `rdma://`: use `connection_request::device()` then.
  [[nodiscard]] std::optional<device> rdma_device() const noexcept;

 private:
  detail::handle<detail::listener_state> state_;
};

/// Listens at the `address` in `at`; port 0 takes a free one. The options are those of the
/// connections to come. The arguments are copied at once.
///
/// `rdma://` refuses a loopback address, because rdma_cm would open it to the whole fabric. For the
/// same reason, a loopback address without a scheme gets shared memory and TCP only.
/// Errors: invalid_address, name_not_found, address_in_use, no_device, permission_denied,
/// invalid_argument, timed_out, cancelled.
task<result<listener>> listen(std::string_view at, const queue_pair_options& options = {});

}  // namespace adverb
