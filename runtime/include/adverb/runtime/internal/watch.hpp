#pragma once

#include <adverb/runtime/detail/callback.hpp>
#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/internal/shutdown_hook.hpp>

#include <cstdint>

namespace adverb::detail {

class event_loop;

/// A set of `poll(2)` bits.
using poll_events = std::uint32_t;

/// Comes with POLLERR when the kernel has no room for the watch, and no report follows it.
inline constexpr poll_events poll_refused = 1U << 24U;

/// Calls back from the reactor when a descriptor is ready.
///
/// The first report covers what was ready before; later ones come only on a change, so take all
/// that is there each time. Stop the watch before closing the descriptor.
class watch : pinned {
 public:
  explicit watch(callback<poll_events> on_ready) noexcept : on_ready_(on_ready) {}
  ~watch() { stop(); }

  void start(int fd, poll_events wanted);
  /// For a descriptor that holds an address. The watch does not keep it open, so the address is
  /// free as soon as a killed process has ended. Each report may cost a system call more.
  void start_weak(int fd, poll_events wanted);
  /// No call follows, and the kernel has let go of the descriptor.
  void stop() noexcept;
  [[nodiscard]] bool active() const noexcept { return loop_ != nullptr; }

 private:
  void on_added(std::uint32_t ticket) noexcept;

  callback<poll_events> on_ready_;
  shutdown_hook on_shutdown_{callback<>::to<&watch::stop>(this)};
  event_loop* loop_ = nullptr;
  std::uint32_t ticket_ = 0;
};

}  // namespace adverb::detail
