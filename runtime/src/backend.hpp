#pragma once

#include <adverb/runtime/backend_info.hpp>
#include <adverb/runtime/clock.hpp>
#include <adverb/runtime/internal/virtual_time.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/runtime/task.hpp>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "watch_table.hpp"

namespace adverb::detail {

struct file_request {
  enum class verb : std::uint8_t { read, write, sync };

  verb action;
  int fd;
  std::span<std::byte> bytes;
  std::uint64_t offset = 0;
};

/// With an ordinary system call, which is repeated if a signal interrupts it.
result<std::size_t> perform_blocking(file_request request) noexcept;
/// The same on the pool for blocking work.
task<result<std::size_t>> perform_on_pool(file_request request);

/// All that a reactor needs from the kernel: descriptors, files and sleep.
class backend : pinned {
 public:
  virtual ~backend() = default;

  /// Reports as `watch` describes, from `reap()` only. Returns a ticket for `remove_watch`.
  virtual std::uint32_t add_watch(int fd, poll_events wanted, callback<poll_events> on_ready) = 0;
  /// The same, without a reference to the descriptor's file.
  virtual std::uint32_t add_weak_watch(int fd, poll_events wanted, callback<poll_events> on_ready) {
    return add_watch(fd, wanted, on_ready);
  }
  virtual void remove_watch(std::uint32_t ticket) noexcept = 0;

  /// Calls back for a bounded number of ready descriptors, and says whether more may follow.
  virtual bool reap() = 0;
  /// Blocks until `reap()` may have something to do, or until `deadline`.
  virtual void sleep(std::optional<time_point> deadline) = 0;

  /// Gives what the system call would if no signal came. Its errors name no operation.
  virtual task<result<std::size_t>> perform(file_request request) = 0;

  /// One that becomes readable when `eventfd` is signalled, or `reap()` gets something to do.
  virtual int descriptor_for_host(int eventfd) = 0;

  [[nodiscard]] virtual backend_info describe() const = 0;
};

template <class Timespec>
Timespec time_until(time_point deadline) noexcept {
  // The kernel adds the time to a timeout, and one that overflows ends at once.
  constexpr duration longest = std::chrono::hours{24};
  const std::chrono::nanoseconds left =
      std::clamp(deadline - std::chrono::steady_clock::now(), duration::zero(), longest);
  return {left / std::chrono::seconds{1}, (left % std::chrono::seconds{1}).count()};
}

/// These throw `adverb::exception` if the kernel refuses.
std::unique_ptr<backend> make_io_uring_backend();
std::unique_ptr<backend> make_epoll_backend();
std::unique_ptr<backend> make_virtual_backend(virtual_time& clock);

/// For a reactor that a child of `fork` has inherited. It watches nothing, and is never destroyed.
backend& inherited_backend() noexcept;

struct chosen_backend {
  std::unique_ptr<backend> kernel;
  std::optional<error> passed_over;
};

chosen_backend choose_backend(std::optional<backend_kind> demanded);

}  // namespace adverb::detail
