#pragma once

#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/verbs/device.hpp>
#include <adverb/verbs/internal/driver.hpp>

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace adverb::test {

/// Makes every device claim that its completion queues are small, while it lives.
class small_completion_queues : adverb::detail::pinned {
 public:
  explicit small_completion_queues(std::uint32_t depth) {
    for (const device& each : devices_) usual_.push_back(std::exchange(limit_of(each), depth));
  }

  ~small_completion_queues() {
    for (std::size_t i = 0; i < devices_.size(); ++i) limit_of(devices_[i]) = usual_[i];
  }

 private:
  static std::uint32_t& limit_of(const device& one) {
    return adverb::detail::driver::of(one).capabilities.max_completion_queue_depth;
  }

  std::vector<device> devices_ = device::list().value();
  std::vector<std::uint32_t> usual_;
};

}  // namespace adverb::test
