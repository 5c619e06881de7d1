#pragma once

#include <adverb/net/channel.hpp>

#include <optional>
#include <span>
#include <string_view>

namespace adverb {

namespace detail {
class rendezvous_link;
}

/// How the data of a rendezvous is transferred.
enum class transfer_path : std::uint8_t {
  read,      ///< The consumer READs the producer's buffer straight into its own (zero-copy).
  response,  ///< The data comes in RPC replies, as `recv_buf_resp_extra` messages of up to 1 MiB.
};

struct rendezvous_options {
  /// Forces a path. The default is `read` on real or simulated RDMA, and `response` on other
  /// transports or if either end can't register its buffer.
  std::optional<transfer_path> path;
  /// Options for the connection. `channel.connection.bulk_piece_bytes` limits the size of each
  /// READ.
  channel_options channel;
};

/// The consumer's side of a `rendezvous`. It has a dedicated connection, because a producer may
/// have to end the connection to get a buffer back. Use it only on the thread of the reactor that
/// created it.
class rendezvous_client {
 public:
  /// Errors: those of `rpc_client::connect`.
  static task<result<rendezvous_client>> connect(std::string_view to,
                                                 const rendezvous_options& options = {});

  explicit rendezvous_client(detail::counted_ptr<detail::rendezvous_link> link) noexcept
      : link_(std::move(link)) {}

  /// Waits for the producer to `provide` a buffer under `key`, and copies that buffer to `into`,
  /// which must have the same length. Up to 2048 calls can be open at once, and further calls wait.
  /// Returns: the path that the data took.
  /// Buffers: after an error, `into` has unspecified contents.
  /// Cancellation: notifies the producer, and ends the connection if that exceeds the time limit of
  /// `grant::revoke`.
  /// Errors: cancelled; length_mismatch; already_exists, if another consumer is using the key;
  /// aborted, after `rendezvous::abort` or if the producer gave up; disconnected; too_large.
  task<result<transfer_path>> recv_buf(std::string_view key, std::span<std::byte> into);
  /// `recv_buf` into registered memory. The memory is not registered again if it lies in a region
  /// of `channel().domain()` with `access::read_target`.
  /// Errors: those of receiving into a span; local_access, if `into` is read-only, or if it is not
  /// `cpu_accessible` and can't be the target of a READ.
  task<result<transfer_path>> recv_buf(std::string_view key, registered_slice into);

  /// The underlying channel, for its domain, its addresses and closing. Do not send or receive on
  /// it.
  [[nodiscard]] adverb::channel& channel() const noexcept;

 private:
  detail::handle<detail::rendezvous_link> link_;
};

}  // namespace adverb
