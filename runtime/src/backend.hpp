#pragma once

#include <adverb/runtime/clock.hpp>
#include <adverb/runtime/detail/callback.hpp>
#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/detail/watch.hpp>

#include <cstdint>
#include <memory>
#include <optional>

namespace adverb::detail {

/// All that a reactor needs from the kernel: descriptors, sleep and the time. The clock is here
/// because whatever decides how long a sleep takes must also say what time it is.
class backend : pinned {
 public:
  virtual ~backend() = default;

  /// Reports as `watch` describes, from `reap()` only. Returns a ticket for `remove_watch`.
  virtual std::uint32_t add_watch(int fd, poll_events wanted, callback<poll_events> on_ready) = 0;
  virtual void remove_watch(std::uint32_t ticket) noexcept = 0;

  /// Calls back for a bounded number of ready descriptors, and says whether more may follow.
  virtual bool reap() = 0;
  /// Blocks until `reap()` may have something to do, or until `deadline`.
  virtual void sleep(std::optional<time_point> deadline) = 0;
  [[nodiscard]] virtual time_point now() const noexcept = 0;

  /// Signals `eventfd` from now on whenever `reap()` gets something to do.
  virtual void notify_through(int eventfd) = 0;
};

/// Throws `adverb::exception` if the kernel refuses.
std::unique_ptr<backend> make_io_uring_backend();

}  // namespace adverb::detail
