#pragma once

#include <adverb/runtime/detail/callback.hpp>
#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/result.hpp>

#include <sys/uio.h>

#include <cstddef>
#include <cstdint>
#include <span>

namespace adverb::detail {

/// A reliable stream of bytes in both directions, which the built-in device runs over.
///
/// No call blocks, and none keeps a pointer to the caller's memory.
class byte_link : pinned {
 public:
  virtual ~byte_link() = default;

  /// Joins this thread's reactor, which calls `on_ready` whenever a `read` or `write` that gave 0
  /// may give more, and once at the start. That may destroy the link.
  virtual void start(callback<> on_ready) = 0;
  /// Leaves the reactor. Another thread may then start the link.
  virtual void stop() noexcept = 0;

  /// Marks what is written, on a link that crosses a network.
  virtual void set_type_of_service(std::uint8_t /*value*/) noexcept {}

  /// Asks, of a link that is not started, whether the peer has gone.
  [[nodiscard]] virtual bool hung_up() const noexcept = 0;
  /// Asks whether bytes have come, even if the reactor has yet to report them.
  [[nodiscard]] virtual bool has_input() const noexcept { return !drained(); }

  /// How many bytes moved, or 0 for none just now. The end of the stream is an error.
  virtual result<std::size_t> read(std::span<iovec> into) = 0;
  /// From this size on, a `read` for each payload costs less than copying it out of a buffer.
  [[nodiscard]] virtual std::uint32_t least_direct_read() const noexcept { return 4U << 10U; }
  /// Whether the next `read` is sure to give 0.
  [[nodiscard]] virtual bool drained() const noexcept = 0;
  virtual result<std::size_t> write(std::span<iovec> from) = 0;
};

}  // namespace adverb::detail
