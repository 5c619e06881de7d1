#pragma once

#include <adverb/runtime/detail/callback.hpp>
#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/internal/fork.hpp>
#include <adverb/runtime/mailbox.hpp>

#include <infiniband/verbs.h>

#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

namespace adverb::detail {

/// An asynchronous event, copied so that it can be acknowledged at once.
struct device_event {
  static device_event copy_of(const ibv_async_event& event) noexcept;

  ibv_event_type type;
  /// The context value of what it concerns, or null for the device or a port.
  const void* subject;
  int port = 0;  ///< If it concerns one.
};

/// Tells the log hook, if the event concerns a port.
void log_port_event(std::string_view device_name, const device_event& event) noexcept;

/// A value for `qp_context` and its kin that is never used twice, as an address could be.
[[nodiscard]] void* new_identity() noexcept;

/// Passes a device's events to every reactor that uses it. All of them share one `async_fd`, so
/// whichever reads an event has to tell the others.
class device_events : pinned {
 public:
  using handler = callback<const device_event&>;
  using subscription = std::shared_ptr<const handler>;

  /// This thread's reactor calls `on_event` for as long as the result lives.
  [[nodiscard]] subscription subscribe(handler on_event);
  /// From any thread. A reactor misses the event if there is no memory to tell it.
  void publish(const device_event& event) noexcept;

 private:
  struct subscriber {
    mailbox home;
    subscription::weak_type on_event;
  };

  fork_safe_mutex mutex_;
  std::vector<subscriber> subscribers_;
};

}  // namespace adverb::detail
