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

/// Memory that is registered with the devices of a protection domain. Any reactor may use it.
///
/// Destroying it deregisters it, which blocks. A NIC may give the very same keys to the next
/// region, so a peer must have finished with them. A connection of this thread's reactor is ended
/// first if it still uses a slice of it: by a request in flight, a channel's waiting send or
/// receive, or a grant that is not released. Other threads must have finished with it.
class region {
 public:
  explicit region(std::unique_ptr<detail::region_state> state) noexcept;
  region(region&& other) noexcept;
  region& operator=(region&& other) noexcept;
  ~region();

  /// Leaves it empty at once. The task does what destroying it would, without blocking the reactor.
  /// Stop: has no effect.
  task<void> deregister_async();

  /// As on `registered_slice`.
  [[nodiscard]] std::span<std::byte> bytes() const noexcept { return whole_.bytes(); }
  [[nodiscard]] bool cpu_accessible() const noexcept { return whole_.cpu_accessible(); }
  [[nodiscard]] std::uint64_t size() const noexcept { return whole_.size(); }

  [[nodiscard]] registered_slice slice(std::uint64_t offset, std::uint64_t length) const noexcept {
    return whole_.slice(offset, length);
  }

  operator registered_slice() const& noexcept { return whole_; }
  operator registered_slice() const&& = delete;

  /// Null if the domain's is, or `on` can't reach this memory.
  [[nodiscard]] ibv_mr* native_handle(const device& on) const noexcept;

 private:
  std::unique_ptr<detail::region_state> state_;
  registered_slice whole_;
};

}  // namespace adverb
