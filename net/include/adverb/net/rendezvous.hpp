#pragma once

#include <adverb/net/channel.hpp>

#include <span>
#include <string_view>
#include <utility>

namespace adverb {

namespace detail {
class rendezvous_table;
}

/// The producer's side of handing buffers to consumers by key, after TensorFlow's `RecvBuf`. Either
/// side may come first. A key has up to 1024 bytes, and is free again once its transfer has ended.
///
/// Give it to the `serve` of a listener of its own, on the reactor that made it. Destroying it
/// aborts it.
class rendezvous {
 public:
  rendezvous();

  /// Waits for the `recv_buf` of `key`, and returns only when that has the bytes or can no longer
  /// reach them. The key is copied at once; the buffer must not change until then.
  /// Stop: if the consumer is READing, it gets as long to finish as `grant::revoke` waits, and then
  /// loses its connection.
  /// Errors: cancelled; length_mismatch; already_exists, if the key is being provided; aborted,
  /// also if the consumer gave up; disconnected; too_large.
  task<result<void>> provide(std::string_view key, std::span<const std::byte> buffer);
  /// The same for a slice, region or pool buffer, which must outlive the await. Memory of the
  /// consumer's connection's domain needs no registration on a device with memory windows.
  /// Errors: also local_access, if it is not `cpu_accessible` and the consumer can't READ it.
  template <detail::registered_memory Memory>
  task<result<void>> provide(std::string_view key, Memory&& buffer) {
    return provide_slice(key, std::forward<Memory>(buffer));
  }

  /// Fails all that wait, on both sides, and all that come later, as `aborted`.
  void abort(std::string_view reason);

  /// Serves one consumer until its connection ends.
  task<void> operator()(channel consumer);

 private:
  task<result<void>> provide_slice(std::string_view key, registered_slice buffer);

  detail::handle<detail::rendezvous_table> table_;
};

}  // namespace adverb
