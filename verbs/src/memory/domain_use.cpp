#include <adverb/runtime/internal/out_of_memory.hpp>
#include <adverb/verbs/internal/domain_use.hpp>

#include <mutex>

#include "region_state.hpp"

namespace adverb::detail {
namespace {

void set_use(const domain_state& domain, std::size_t device_index, device_use use) noexcept {
  const std::scoped_lock lock{domain.mutex};
  domain.uses[device_index] = use;
}

/// A region that goes during its turn does not wait for that. Its late registration is dropped, and
/// no peer could have used it, since the domain has no queue pair on the device yet.
result<void> register_live_regions(const domain_state& domain, std::size_t device_index) {
  for (region_index::place last;;) {
    std::unique_lock lock{domain.mutex};
    const region_state* const next = domain.regions.after(last);
    if (next == nullptr) return {};
    last = *next->place;
    if (next->natives[device_index]) continue;
    const memory_range range = next->range;
    const access allowed = next->allowed;
    lock.unlock();

    result<registration> made = registration::make(domain, device_index, range, allowed);
    const std::scoped_lock again{domain.mutex};
    region_state* const survivor = domain.regions.at(last);
    if (survivor == nullptr) continue;
    if (!made) return made.error();
    survivor->set(device_index, std::move(*made));
  }
}

void deregister_live_regions(const domain_state& domain, std::size_t device_index) noexcept {
  for (region_index::place last;;) {
    driver::owned<ibv_mr> outlives_the_lock;
    const std::scoped_lock lock{domain.mutex};
    region_state* const next = domain.regions.after(last);
    if (next == nullptr) return;
    last = *next->place;
    outlives_the_lock = next->natives[device_index];
    next->set(device_index, {});
  }
}

}  // namespace

result<protection_domain> create_lazy_domain(std::span<const device> devices) try {
  result<protection_domain> made = protection_domain::create(devices);
  if (!made) return made;
  std::vector<std::atomic<device_use>> uses(devices.size());
  for (std::size_t i = 0; i < devices.size(); ++i) {
    uses[i] = driver::of(devices[i]).is_slow ? device_use::unused : device_use::used;
  }
  domain_state::of(*made).uses = std::move(uses);
  return made;
} catch (const std::bad_alloc&) {
  return out_of_memory("create a protection domain");
}

result<void> start_using(const protection_domain& domain, const device& on) {
  if (is_using(domain, on)) return {};
  const domain_state& members = domain_state::of(domain);
  const std::scoped_lock one_at_a_time{members.starting};
  if (is_using(domain, on)) return {};

  const std::size_t index = *members.index_of(on);
  set_use(members, index, device_use::starting);
  result<void> registered =
      or_out_of_memory("register memory", [&] { return register_live_regions(members, index); });
  set_use(members, index, registered ? device_use::used : device_use::unused);
  if (!registered) deregister_live_regions(members, index);
  return registered;
}

bool is_using(const protection_domain& domain, const device& on) noexcept {
  const domain_state& members = domain_state::of(domain);
  const std::optional<std::size_t> index = members.index_of(on);
  return !index || members.use_of(*index) == device_use::used;
}

bool belongs_to(const registered_slice& memory, const protection_domain& domain) noexcept {
  const region_keys* const region = origin_of(memory).region;
  return region != nullptr && region->domain == &domain_state::of(domain);
}

bool was_open_to_peers(const protection_domain& domain) noexcept {
  return domain_state::of(domain).was_open_to_peers;
}

}  // namespace adverb::detail
