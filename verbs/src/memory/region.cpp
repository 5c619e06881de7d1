#include <adverb/runtime/internal/out_of_memory.hpp>
#include <adverb/verbs/internal/memory_user.hpp>
#include <adverb/verbs/region.hpp>

#include "domain_state.hpp"
#include "region_state.hpp"

namespace adverb {
namespace detail {
namespace {

unsigned native_access(access allowed, local_use use, const device_capabilities& device) noexcept {
  const bool read_only = use == local_use::none && allowed == access::remote_read;
  unsigned native = read_only ? 0U : unsigned{IBV_ACCESS_LOCAL_WRITE};
  if (has(allowed, access::remote_read)) native |= IBV_ACCESS_REMOTE_READ;
  if (has(allowed, access::remote_atomic) && device.atomics) native |= IBV_ACCESS_REMOTE_ATOMIC;
  if (has(allowed, access::remote_write) ||
      (has(allowed, access::read_target) && device.reads_need_remote_write)) {
    native |= IBV_ACCESS_REMOTE_WRITE;
  }
  return native;
}

}  // namespace

region_state::region_state(protection_domain its_domain, std::span<std::byte> its_memory,
                           access allowed, mapping owned)
    : domain(std::move(its_domain)),
      memory(its_memory),
      owned_memory(std::move(owned)),
      keys{.domain = &domain_state::of(domain), .allowed = allowed} {
  keys.domain->registered_bytes += memory.size();
  bytes_registered_in_process += memory.size();
}

region_state::~region_state() {
  if (use == local_use::any) memory_user::release(keys);
  keys.domain->registered_bytes -= memory.size();
  bytes_registered_in_process -= memory.size();
}

result<region> region_state::create(const protection_domain& domain, std::span<std::byte> memory,
                                    access allowed, mapping owned, local_use use) try {
  const domain_state& members = domain_state::of(domain);
  auto state = std::make_unique<region_state>(domain, memory, allowed, std::move(owned));
  for (std::size_t i = 0; i < members.devices.size(); ++i) {
    driver& device = driver::of(members.devices[i]);
    const std::shared_ptr<void> until_the_keys_are_read = device.keep_open();
    auto native = device.register_memory(members.natives[i], memory,
                                         native_access(allowed, use, device.capabilities));
    // The domain lives on with its other devices.
    if (!native && !device.removed) return native.error();
    state->add(native.value_or(nullptr));
  }
  state->use = use;
  return region{std::move(state)};
} catch (const std::bad_alloc&) {
  return out_of_memory("register memory");
}

void region_state::add(driver::owned<ibv_mr> native) {
  keys.by_device.push_back({native ? native->lkey : 0, native ? native->rkey : 0});
  natives.push_back(std::move(native));
}

}  // namespace detail

region::region(std::unique_ptr<detail::region_state> state) noexcept
    : state_(std::move(state)), whole_(state_->memory, {&state_->keys, nullptr}) {}

region::region(region&& other) noexcept
    : state_(std::move(other.state_)), whole_(std::exchange(other.whole_, {})) {}

region& region::operator=(region&& other) noexcept {
  state_ = std::move(other.state_);
  whole_ = std::exchange(other.whole_, {});
  return *this;
}

region::~region() = default;

ibv_mr* region::native_handle(const device& on) const noexcept {
  if (!state_) return nullptr;
  const auto index = state_->keys.domain->index_of(on);
  return index && !detail::driver::of(on).removed ? state_->natives[*index].get() : nullptr;
}

}  // namespace adverb
