#include <adverb/verbs/device.hpp>
#include <adverb/verbs/internal/driver.hpp>
#include <adverb/verbs/internal/simulated_device.hpp>

#include <atomic>
#include <bit>

#include "builtin/builtin_driver.hpp"
#include "completion/completion_engine.hpp"
#include "ibverbs/ibverbs_driver.hpp"

namespace adverb {

std::string_view to_string(device_kind kind) noexcept {
  switch (kind) {
    case device_kind::infiniband: return "infiniband";
    case device_kind::roce: return "roce";
    case device_kind::iwarp: return "iwarp";
    case device_kind::builtin: return "builtin";
  }
  return "unknown";
}

device device::builtin() {
  if (const device* const simulated = detail::simulated_device::of_this_thread()) return *simulated;
  static const device instance{std::make_shared<detail::builtin::builtin_driver>()};
  return instance;
}

result<std::vector<device>> device::list() {
  if (detail::simulated_device::of_this_thread() != nullptr) return std::vector{builtin()};
  result<std::vector<device>> devices = detail::list_rdma_devices();
  if (devices) devices->push_back(builtin());
  return devices;
}

std::string_view device::name() const noexcept { return driver_->name; }
device_kind device::kind() const noexcept { return driver_->kind; }
const device_capabilities& device::capabilities() const noexcept { return driver_->capabilities; }
ibv_context* device::native_handle() const noexcept {
  return driver_->removed ? nullptr : driver_->context;
}

void device::leave_events_to_host() const noexcept { driver_->host_reads_events = true; }

void device::forward_event(const ibv_async_event& event) const {
  detail::completion_engine::broadcast(*this, detail::copy_of(event));
}

void* detail::new_identity() noexcept {
  // Far from the addresses and small numbers that a host gives its own objects.
  static constinit std::atomic<std::uintptr_t> last = std::uintptr_t{0xad7e} << 48U;
  return std::bit_cast<void*>(++last);
}

}  // namespace adverb
