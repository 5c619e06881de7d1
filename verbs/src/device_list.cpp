#include <adverb/verbs/device.hpp>
#include <adverb/verbs/internal/domain_use.hpp>
#include <adverb/verbs/internal/rdma_devices.hpp>
#include <adverb/verbs/internal/simulated_device.hpp>
#include <adverb/verbs/protection_domain.hpp>

#include "builtin/builtin_driver.hpp"
#include "memory/domain_state.hpp"

// The calls that look for devices, and so must know every driver.

namespace adverb {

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

result<protection_domain> protection_domain::create() {
  const result<std::vector<device>> devices = device::list();
  if (!devices) return devices.error();
  return detail::create_lazy_domain(*devices);
}

result<protection_domain> protection_domain::borrow(ibv_pd& native) {
  const result<std::vector<device>> devices = detail::list_rdma_devices();
  if (!devices) return devices.error();
  const auto owner = std::ranges::find(*devices, native.context, &device::native_handle);
  if (owner == devices->end()) {
    return error{errc::no_device, "borrow a protection domain"}
        .with_cause("its context is not one of librdmacm's")
        .with_remedy("allocate it on a context from rdma_get_devices");
  }
  auto state = std::make_shared<detail::domain_state>();
  state->devices.push_back(*owner);
  state->natives.push_back(detail::borrowed(native));
  state->is_borrowed = true;
  // The host may have regions of its own in it.
  state->was_open_to_peers = true;
  return protection_domain{std::move(state)};
}

}  // namespace adverb
