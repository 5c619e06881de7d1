#include <adverb/verbs/device.hpp>
#include <adverb/verbs/internal/driver.hpp>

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

std::string_view device::name() const noexcept { return driver_->name; }
device_kind device::kind() const noexcept { return driver_->kind; }
const device_capabilities& device::capabilities() const noexcept { return driver_->capabilities; }
ibv_context* device::native_handle() const noexcept {
  return driver_->removed ? nullptr : driver_->context;
}

void device::leave_events_to_host() const noexcept { driver_->host_reads_events = true; }

void device::forward_event(const ibv_async_event& event) const {
  const auto copy = detail::device_event::copy_of(event);
  detail::log_port_event(name(), copy);
  driver_->events.publish(copy);
}

}  // namespace adverb
