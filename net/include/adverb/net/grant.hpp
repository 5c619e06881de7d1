#pragma once

#include <adverb/runtime/detail/counted.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/runtime/task.hpp>
#include <adverb/verbs/remote_slice.hpp>

namespace adverb {

namespace detail {
class grant_state;
}

/// Memory that is open to a channel's peer, through a key that covers it alone; `channel::expose`
/// makes one. A local timeout does not stop the peer's READs and WRITEs, but revoking does.
///
/// Destroying it revokes it without waiting, which aborts the channel unless the peer has released
/// the memory.
class grant {
 public:
  explicit grant(detail::counted_ptr<detail::grant_state> state) noexcept
      : state_(std::move(state)) {}

  /// What the peer needs in order to reach the memory, and to release it.
  [[nodiscard]] remote_slice remote() const noexcept;

  /// Returns once the peer can no longer reach the memory, and the key is dead. It waits for the
  /// peer's `channel::release`, and aborts the channel once nothing has moved for the grace period.
  /// After 30 periods, only the peer's READs and WRITEs count as moving, and only until they could
  /// have covered all that is granted.
  /// Stop: has no effect. Errors: disconnected, if the connection ended with the memory not
  /// released; out_of_resources, if there was no memory to wait in, and so it did not wait.
  task<result<void>> revoke();

 private:
  friend detail::grant_state;

  detail::handle<detail::grant_state> state_;
};

}  // namespace adverb
