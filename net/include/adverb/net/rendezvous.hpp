#pragma once

#include <adverb/net/channel.hpp>

#include <span>
#include <string_view>
#include <utility>

namespace adverb {

namespace detail {
class rendezvous_table;
}

/// The producer's side of a rendezvous, which hands buffers to consumers by key and is modelled on
/// TensorFlow's `RecvBuf`. Either the producer or the consumer may arrive first. A key has up to
/// 1024 bytes, and may be reused once its transfer has ended.
///
/// Pass the rendezvous as the handler to `serve` on a dedicated listener, on the reactor that
/// created the rendezvous. Destroying the rendezvous aborts it, as `abort` does.
class rendezvous {
 public:
  rendezvous();

  /// Waits for a consumer to call `recv_buf` with `key`, and hands `buffer` to it. Returns only
  /// when the consumer has the bytes or can no longer access them.
  /// Buffers: `key` is copied during the call. `buffer` must not change until the await returns.
  /// Cancellation: a consumer that is already READing may finish, within the time limit of
  /// `grant::revoke`. After that its connection is ended.
  /// Errors: cancelled; length_mismatch; already_exists, if the key is already being provided;
  /// aborted, after `abort` or if the consumer gave up; disconnected; too_large.
  task<result<void>> provide(std::string_view key, std::span<const std::byte> buffer);
  /// `provide` for a slice, a region or a pool buffer, which must outlive the await. The memory is
  /// not registered again if it is in the domain of the consumer's connection and the device has
  /// memory windows.
  /// Errors: those of providing a span; local_access, if the memory is not `cpu_accessible` and the
  /// consumer can't READ it.
  template <detail::registered_memory Memory>
  task<result<void>> provide(std::string_view key, Memory&& buffer) {
    return provide_slice(key, std::forward<Memory>(buffer));
  }

  /// Fails every waiting and every future `provide` and `recv_buf` with `aborted`.
  void abort(std::string_view reason);

  /// Serves one consumer until its connection ends.
  task<void> operator()(channel consumer);

 private:
  task<result<void>> provide_slice(std::string_view key, registered_slice buffer);

  detail::handle<detail::rendezvous_table> table_;
};

}  // namespace adverb
