#pragma once

#include <adverb/runtime/internal/fork.hpp>
#include <adverb/verbs/device.hpp>
#include <adverb/verbs/internal/driver.hpp>
#include <adverb/verbs/protection_domain.hpp>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <optional>
#include <vector>

#include "region_index.hpp"

namespace adverb::detail {

/// A native object of the host program's, which is never destroyed.
template <class Native>
driver::owned<Native> borrowed(Native& native) {
  return {&native, [](Native* /*the host's*/) {}};
}

/// How far a domain has come in registering its regions with one device.
enum class device_use : std::uint8_t { unused, starting, used };

/// One native domain for each device. They never change, so every thread may read them.
class domain_state {
 public:
  static const domain_state& of(const protection_domain& handle) noexcept {
    expects(handle.state_ != nullptr, "a domain that was moved from must not be used");
    return *handle.state_;
  }

  [[nodiscard]] std::optional<std::size_t> index_of(const device& wanted) const noexcept {
    const auto found = std::ranges::find(devices, wanted);
    if (found == devices.end()) return std::nullopt;
    return found - devices.begin();
  }

  [[nodiscard]] device_use use_of(std::size_t index) const noexcept {
    return uses.empty() ? device_use::used : uses[index].load();
  }

  /// Whether a new region goes to a device that `is_slow`.
  [[nodiscard]] bool registers_slowly() const noexcept {
    for (std::size_t i = 0; i < devices.size(); ++i) {
      if (driver::of(devices[i]).is_slow && use_of(i) != device_use::unused) return true;
    }
    return false;
  }

  std::vector<device> devices;
  std::vector<driver::owned<ibv_pd>> natives;
  mutable std::atomic<std::uint64_t> registered_bytes = 0;
  /// A peer has had a key to its memory. A NIC may give that key to any later region.
  mutable std::atomic<bool> was_open_to_peers = false;
  /// The host frees it as soon as its connections have gone, so nothing of theirs may linger.
  bool is_borrowed = false;
  process_stamp process;

  /// Guards `regions`, their registrations and windows, and changes to `uses`. It is never held
  /// during a call to a device.
  mutable fork_safe_mutex mutex;
  mutable region_index regions;
  /// By device. Empty if all are used from the start.
  mutable std::vector<std::atomic<device_use>> uses;
  /// Held while a device is `starting`.
  mutable fork_safe_mutex starting;
};

}  // namespace adverb::detail
