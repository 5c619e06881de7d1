#pragma once

#include <adverb/runtime/task.hpp>
#include <adverb/verbs/device.hpp>
#include <adverb/verbs/registered_slice.hpp>

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace adverb {

namespace detail {
struct region_state;
}

/// Memory that is registered with the devices of a protection domain, with one MR on each device.
/// Any reactor may use it.
///
/// The destructor deregisters the memory, which blocks. Before you destroy a region:
/// - Peers must have finished with its keys, because a NIC may assign the same keys to the next
///   region.
/// - Other threads must have finished with it.
///
/// If a connection of the calling thread's reactor still uses the region, the destructor ends that
/// connection first. A use is a request in flight, a channel's waiting send or receive, or a grant
/// that has not been released.
class region {
 public:
  explicit region(std::unique_ptr<detail::region_state> state) noexcept;
  region(region&& other) noexcept;
  region& operator=(region&& other) noexcept;
  ~region();

  /// Empties this object immediately, and returns a task that does the destructor's work without
  /// blocking the reactor.
  /// Cancellation: has no effect.
  task<void> deregister_async();

  /// See the `registered_slice` members with the same names.
  [[nodiscard]] std::span<std::byte> bytes() const noexcept { return whole_.bytes(); }
  [[nodiscard]] bool cpu_accessible() const noexcept { return whole_.cpu_accessible(); }
  [[nodiscard]] std::uint64_t size() const noexcept { return whole_.size(); }

  [[nodiscard]] registered_slice slice(std::uint64_t offset, std::uint64_t length) const noexcept {
    return whole_.slice(offset, length);
  }

  operator registered_slice() const& noexcept { return whole_; }
  operator registered_slice() const&& = delete;

  /// Returns the MR on the device `on`. Returns null if `protection_domain::native_handle(on)` is
  /// null, or if the device can't access this memory.
  [[nodiscard]] ibv_mr* native_handle(const device& on) const noexcept;

 private:
  std::unique_ptr<detail::region_state> state_;
  registered_slice whole_;
};

}  // namespace adverb
