#include <adverb/verbs/detail/driver.hpp>
#include <adverb/verbs/device.hpp>

#include <atomic>
#include <bit>

#include "builtin/builtin_driver.hpp"
#include "ibverbs_driver.hpp"

namespace adverb {

device device::builtin() {
  static const device instance{detail::builtin::make_driver()};
  return instance;
}

result<std::vector<device>> device::list() {
  result<std::vector<device>> devices = detail::list_rdma_devices();
  if (devices) devices->push_back(builtin());
  return devices;
}

std::string_view device::name() const noexcept { return driver_->name; }
device_kind device::kind() const noexcept { return driver_->kind; }
const device_capabilities& device::capabilities() const noexcept { return driver_->capabilities; }
ibv_context* device::native_handle() const noexcept { return driver_->context; }

void* detail::new_identity() noexcept {
  static constinit std::atomic<std::uintptr_t> last = 0;
  return std::bit_cast<void*>(++last);
}

}  // namespace adverb
