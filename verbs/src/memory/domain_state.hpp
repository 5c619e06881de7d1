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

namespace adverb::detail {

/// A native object of the host program's, which is never destroyed.
template <class Native>
driver::owned<Native> borrowed(Native& native) {
  return {&native, [](Native* /*the host's*/) {}};
}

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

  std::vector<device> devices;
  std::vector<driver::owned<ibv_pd>> natives;
  mutable std::atomic<std::uint64_t> registered_bytes = 0;
  process_stamp process;
};

}  // namespace adverb::detail
