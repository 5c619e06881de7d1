#pragma once

#include <adverb/net/channel.hpp>

#include <optional>
#include <span>
#include <string_view>

namespace adverb {

namespace detail {
class rendezvous_link;
}

/// How the bytes of a rendezvous travel.
enum class transfer_path : std::uint8_t {
  read,      ///< The consumer READs them from the producer's buffer, straight into its own.
  response,  ///< They come in responses, as `recv_buf_resp_extra` messages of up to 1 MiB.
};

struct rendezvous_options {
  /// By default `read` on RDMA, real or simulated, unless either end can't register its buffer, and
  /// else `response`.
  std::optional<transfer_path> path;
  /// Its `connection.bulk_piece_bytes` is the size of each READ.
  channel_options channel;
};

/// The consumer's side of a `rendezvous`. It has a connection of its own, so a producer that has to
/// end it to get a buffer back harms nothing else. It belongs to the reactor that made it.
class rendezvous_client {
 public:
  /// Errors: those of `rpc_client::connect`.
  static task<result<rendezvous_client>> connect(std::string_view to,
                                                 const rendezvous_options& options = {});

  explicit rendezvous_client(detail::counted_ptr<detail::rendezvous_link> link) noexcept
      : link_(std::move(link)) {}

  /// Waits for the `provide` of `key`, and fills `into`, which must have the same length. It holds
  /// junk after an error. Up to 2048 calls are open at once, and further ones wait their turn.
  /// Stop: tells the producer, and ends the connection if that takes longer than
  /// `grant::revoke` waits.
  /// Errors: cancelled; length_mismatch; already_exists, if another consumer has the key; aborted,
  /// also if the producer gave up; disconnected; too_large.
  task<result<transfer_path>> recv_buf(std::string_view key, std::span<std::byte> into);
  /// Memory of `channel().domain()` with `access::read_target` needs no registration of its own.
  /// Errors: also local_access, if it is read-only, or is not `cpu_accessible` and can't be READ
  /// into.
  task<result<transfer_path>> recv_buf(std::string_view key, registered_slice into);

  /// For the domain, the addresses and closing. Do not send or receive on it.
  [[nodiscard]] adverb::channel& channel() const noexcept;

 private:
  detail::handle<detail::rendezvous_link> link_;
};

}  // namespace adverb
