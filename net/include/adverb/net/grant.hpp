#pragma once

#include <adverb/runtime/detail/counted.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/runtime/task.hpp>
#include <adverb/verbs/flags.hpp>
#include <adverb/verbs/registered_slice.hpp>
#include <adverb/verbs/remote_slice.hpp>

#include <cstddef>
#include <span>
#include <utility>

namespace adverb {

namespace detail {
class grant_state;
}

/// Memory for a grant, and what the peer may do with it. That may be more than its region allows.
class lent_memory {
 public:
  lent_memory(std::span<std::byte> bytes, access allowed) noexcept
      : memory_(detail::unregistered(bytes)), allowed_(allowed) {}
  /// For READs only. The memory need not be writable.
  lent_memory(std::span<const std::byte> bytes = {}) noexcept
      : lent_memory({const_cast<std::byte*>(bytes.data()), bytes.size()}, access::remote_read) {}
  /// A slice, region or pool buffer, of any domain.
  template <detail::registered_memory Memory>
  // NOLINTNEXTLINE(bugprone-forwarding-reference-overload): this is no slice.
  lent_memory(Memory&& memory, access allowed = access::remote_read) noexcept
      : memory_(static_cast<registered_slice>(std::forward<Memory>(memory))), allowed_(allowed) {}

 private:
  friend detail::grant_state;

  registered_slice memory_;
  access allowed_;
};

/// Memory that is open to a channel's peer, through a key that covers it alone; `channel::expose`
/// makes one. A local timeout does not stop the peer's READs and WRITEs, but revoking does.
///
/// Destroying it revokes it without waiting for the peer, which aborts the channel unless that has
/// released the memory. On an RDMA device that blocks, which `revoke` does not.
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
  /// Stop: does not shorten that. Errors: disconnected, if the connection ended with the memory not
  /// released; out_of_resources, if there was no memory to wait in, and so it did not wait.
  task<result<void>> revoke();

  /// Stands in for the peer's `channel::release`, where a protocol's own messages tell that the
  /// peer is done with the memory, or never had the key.
  void mark_released() noexcept;

 private:
  detail::handle<detail::grant_state> state_;
};

}  // namespace adverb
