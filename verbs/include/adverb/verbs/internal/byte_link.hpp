#pragma once

#include <adverb/runtime/detail/callback.hpp>
#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/result.hpp>

#include <sys/uio.h>

#include <cstddef>
#include <cstdint>
#include <span>

namespace adverb::detail {

/// A reliable, bidirectional byte stream, such as a TCP connection. The built-in device runs over
/// one.
///
/// No function blocks, and none keeps a pointer to the caller's memory.
class byte_link : pinned {
 public:
  virtual ~byte_link() = default;

  /// Registers the link with this thread's reactor. The reactor calls `on_ready` once at the start,
  /// and then whenever a `read` or `write` that returned 0 is worth retrying. `on_ready` may
  /// destroy the link.
  virtual void start(callback<> on_ready) = 0;
  /// Unregisters the link from the reactor. Another thread may then start it.
  virtual void stop() noexcept = 0;

  /// Sets the IP type of service for outgoing data, if the link crosses a network.
  virtual void set_type_of_service(std::uint8_t /*value*/) noexcept {}

  /// Whether the peer has disconnected. For a link that is not started.
  [[nodiscard]] virtual bool hung_up() const noexcept = 0;
  /// Whether bytes have arrived, even if the reactor has not yet reported them.
  [[nodiscard]] virtual bool has_input() const noexcept { return !drained(); }

  /// `read` and `write` return the number of bytes transferred, or 0 if they would block. The end
  /// of the stream is an error.
  virtual result<std::size_t> read(std::span<iovec> into) = 0;
  /// The payload size from which a separate `read` straight into the destination costs less than
  /// copying the payload out of a buffer.
  [[nodiscard]] virtual std::uint32_t least_direct_read() const noexcept { return 4U << 10U; }
  /// Whether the next `read` is certain to return 0.
  [[nodiscard]] virtual bool drained() const noexcept = 0;
  virtual result<std::size_t> write(std::span<iovec> from) = 0;
};

}  // namespace adverb::detail
