#include "region_state.hpp"

#include <adverb/runtime/internal/out_of_memory.hpp>
#include <adverb/verbs/internal/memory_user.hpp>

#include <algorithm>
#include <mutex>

namespace adverb::detail {
namespace {

unsigned native_access(const memory_range& range, access allowed,
                       const device_capabilities& device) noexcept {
  unsigned native = native_peer_rights(allowed, device);
  if (range.writable) native |= IBV_ACCESS_LOCAL_WRITE;
  if (has(allowed, access::read_target) && device.reads_need_remote_write) {
    native |= IBV_ACCESS_REMOTE_WRITE;
  }
  if (has(allowed, access::window_bind) && device.memory_windows) native |= IBV_ACCESS_MW_BIND;
  // Only the order of writes is at stake.
  if (has(allowed, access::relaxed_ordering) || !range.writable) {
    native |= IBV_ACCESS_RELAXED_ORDERING;
  }
  return native;
}

access possible_for(const memory_range& range, access allowed) noexcept {
  constexpr access all_others = access::read_target | peer_rights | access::relaxed_ordering;
  return range.takes_windows() ? allowed : allowed & all_others;
}

}  // namespace

unsigned native_peer_rights(access allowed, const device_capabilities& device) noexcept {
  unsigned native = 0;
  if (has(allowed, access::remote_read)) native |= IBV_ACCESS_REMOTE_READ;
  if (has(allowed, access::remote_write)) native |= IBV_ACCESS_REMOTE_WRITE;
  if (has(allowed, access::remote_atomic) && device.atomics) native |= IBV_ACCESS_REMOTE_ATOMIC;
  return native;
}

result<registration> registration::make(const domain_state& domain, std::size_t device_index,
                                        const memory_range& range, access allowed) {
  driver& device = driver::of(domain.devices[device_index]);
  if (device.is_cpu && !range.cpu_accessible) return registration{};
  const std::shared_ptr<void> until_the_keys_are_read = device.keep_open();
  const driver::owned<ibv_pd>& parent = domain.natives[device_index];
  const unsigned flags = native_access(range, allowed, device.capabilities);
  const auto native = range.dma_buf
                          ? device.register_dma_buf(parent, range.dma_buf->get(),
                                                    range.dma_buf_offset, range.bytes(), flags)
                          : device.register_memory(parent, range.bytes(), flags);
  if (native) return registration{*native, {(*native)->lkey, (*native)->rkey}};
  // The domain lives on with its other devices.
  if (device.removed) return registration{};
  return native.error();
}

result<region> region_state::create(const protection_domain& domain, const memory_range& range,
                                    access allowed, mapping owned) try {
  auto state = std::make_unique<region_state>(region_role::program, domain, range,
                                              allowed | access::window_bind, std::move(owned));
  if (const result<void> made = state->register_and_list(); !made) return made.error();
  return region{std::move(state)};
} catch (const std::bad_alloc&) {
  return out_of_memory("register memory");
}

region_state::region_state(region_role its_role, protection_domain its_domain,
                           memory_range its_range, access its_access, mapping owned)
    : role(its_role),
      domain_handle(std::move(its_domain)),
      range(std::move(its_range)),
      owned_memory(std::move(owned)),
      natives(domain_handle.devices().size()) {
  by_device.resize(natives.size());
  domain = &domain_state::of(domain_handle);
  allowed = possible_for(range, its_access);
  cpu_accessible = range.cpu_accessible;
  writable = range.writable;
  if (cpu_accessible && writable) ordinary_in = domain;
  if (role == region_role::shared) return;
  domain->registered_bytes += range.size;
  bytes_registered_in_process += range.size;
  if (is_open_to_peers()) domain->was_open_to_peers = true;
}

region_state::~region_state() {
  retire();
  natives.clear();
  if (role == region_role::shared) return;
  domain->registered_bytes -= range.size;
  bytes_registered_in_process -= range.size;
}

// A device that starts meanwhile finds the region in the index, or is found here.
result<void> region_state::register_and_list() {
  std::vector<bool> done(natives.size());
  for (;;) {
    std::size_t next = 0;
    {
      const std::scoped_lock lock{domain->mutex};
      while (next < done.size() && (done[next] || domain->use_of(next) == device_use::unused))
        ++next;
      if (next == done.size()) {
        place = domain->regions.add(*this, range.address, range.size);
        return {};
      }
    }
    result<registration> made = registration::make(*domain, next, range, allowed);
    if (!made) return made.error();
    set(next, std::move(*made));
    done[next] = true;
  }
}

void region_state::set(std::size_t device_index, registration made) noexcept {
  natives[device_index] = std::move(made.native);
  by_device[device_index] = made.keys;
}

void region_state::retire() noexcept {
  if (std::exchange(retired_, true)) return;
  if (place) {
    const std::scoped_lock lock{domain->mutex};
    domain->regions.remove(*place);
  }
  if (place || role == region_role::borrowed) memory_user::release(*this);
  if (has(allowed, access::window_bind)) memory_window::close_all(*this);
}

bool region_state::deregisters_slowly() const noexcept {
  if (role == region_role::borrowed || role == region_role::shared) return false;
  for (std::size_t i = 0; i < natives.size(); ++i) {
    if (natives[i] && driver::of(domain->devices[i]).is_slow) return true;
  }
  return false;
}

bool region_state::is_open_to_peers() const noexcept {
  const auto opens_read_targets = [](const device& each) {
    return each.capabilities().reads_need_remote_write;
  };
  return has_any(allowed, peer_rights) ||
         (has(allowed, access::read_target) &&
          std::ranges::any_of(domain->devices, opens_read_targets));
}

}  // namespace adverb::detail
