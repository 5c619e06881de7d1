#include <adverb/verbs/detail/region_keys.hpp>
#include <adverb/verbs/protection_domain.hpp>

#include <sys/mman.h>

#include <cerrno>

#include "domain_state.hpp"
#include "ibverbs_driver.hpp"
#include "queue_pair_state.hpp"
#include "tally.hpp"

namespace adverb {
namespace {

struct unmap {
  void operator()(std::byte* start) const noexcept { ::munmap(start, size); }
  std::size_t size;
};

using mapping = std::unique_ptr<std::byte, unmap>;

enum class local_use : bool { none, any };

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

template <class Native>
detail::driver::owned<Native> on_loan(Native& native) {
  return {&native, [](Native* /*the host's*/) {}};
}

error empty_region_error() {
  return error{errc::invalid_argument, "register memory"}.with_cause("a region can't be empty");
}

}  // namespace

struct detail::region_state : pinned {
  region_state(protection_domain its_domain, std::span<std::byte> its_memory, access allowed,
               mapping owned)
      : domain(std::move(its_domain)),
        memory(its_memory),
        owned_memory(std::move(owned)),
        keys{.domain = &domain_state::of(domain), .allowed = allowed} {
    keys.domain->registered_bytes += memory.size();
    bytes_registered_in_process += memory.size();
  }

  ~region_state() {
    if (natives.size() == keys.domain->devices.size()) queue_pair_state::end_users_of(keys);
    keys.domain->registered_bytes -= memory.size();
    bytes_registered_in_process -= memory.size();
  }

  static result<region> create(const protection_domain& domain, std::span<std::byte> memory,
                               access allowed, mapping owned, local_use use = local_use::any) {
    const domain_state& members = domain_state::of(domain);
    auto state = std::make_unique<region_state>(domain, memory, allowed, std::move(owned));
    for (std::size_t i = 0; i < members.devices.size(); ++i) {
      driver& device = driver::of(members.devices[i]);
      auto native = device.register_memory(members.natives[i], memory,
                                           native_access(allowed, use, device.capabilities));
      // The domain lives on with its other devices.
      if (!native && !device.removed) return native.error();
      state->add(native.value_or(nullptr), device);
    }
    return region{std::move(state)};
  }

  void add(driver::owned<ibv_mr> native, const driver& on) {
    const bool gone = native == nullptr || on.removed;
    keys.by_device.push_back({gone ? 0 : native->lkey, gone ? 0 : native->rkey});
    natives.push_back(std::move(native));
  }

  protection_domain domain;
  std::span<std::byte> memory;
  mapping owned_memory;
  std::vector<driver::owned<ibv_mr>> natives;
  region_keys keys;
};

region::region(std::unique_ptr<detail::region_state> state) noexcept
    : state_(std::move(state)), whole_(state_->memory, {.region = &state_->keys}) {}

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

result<protection_domain> protection_domain::create() {
  const result<std::vector<device>> devices = device::list();
  if (!devices) return devices.error();
  return create(*devices);
}

result<protection_domain> protection_domain::create(std::span<const device> devices) {
  const error invalid{errc::invalid_argument, "create a protection domain"};
  if (devices.empty()) return invalid.with_cause("it needs a device");
  auto state = std::make_shared<detail::domain_state>();
  for (const device& member : devices) {
    if (state->index_of(member)) {
      return invalid.with_cause(fmt::format("{} is listed twice", member.name()));
    }
    auto native = detail::driver::of(member).create_domain();
    if (!native) return native.error();
    state->devices.push_back(member);
    state->natives.push_back(std::move(*native));
  }
  return protection_domain{std::move(state)};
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
  state->natives.push_back(on_loan(native));
  return protection_domain{std::move(state)};
}

result<region> protection_domain::borrow_region(ibv_mr& native, access allowed) const {
  const auto& natives = detail::domain_state::of(*this).natives;
  if (natives.size() != 1 || natives.front().get() != native.pd) {
    return error{errc::invalid_argument, "borrow a region"}.with_cause(
        "it is of another protection domain");
  }
  const std::span memory{static_cast<std::byte*>(native.addr), native.length};
  auto state = std::make_unique<detail::region_state>(*this, memory, allowed, nullptr);
  state->add(on_loan(native), detail::driver::of(devices().front()));
  return region{std::move(state)};
}

result<region> protection_domain::allocate(std::uint64_t size, access allowed) const {
  if (size == 0) return empty_region_error();
  void* const start =
      ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) {
    return error::from_errno(errno, "allocate").with_cause(fmt::format("{} bytes", size));
  }
  // Huge pages spare the CPU and the device most of their misses in address translation.
  if (size >= 2U << 20U) ::madvise(start, size, MADV_HUGEPAGE);
  const std::span memory{static_cast<std::byte*>(start), size};
  return detail::region_state::create(*this, memory, allowed, mapping{memory.data(), {size}});
}

result<region> protection_domain::register_memory(std::span<std::byte> memory,
                                                  access allowed) const {
  if (memory.empty()) return empty_region_error();
  return detail::region_state::create(*this, memory, allowed, nullptr);
}

result<region> detail::register_for_peer(const protection_domain& domain,
                                         std::span<std::byte> memory, access allowed) {
  return region_state::create(domain, memory, allowed, nullptr, local_use::none);
}

std::span<const device> protection_domain::devices() const noexcept {
  return detail::domain_state::of(*this).devices;
}

ibv_pd* protection_domain::native_handle(const device& on) const noexcept {
  const auto index = detail::domain_state::of(*this).index_of(on);
  return index && !detail::driver::of(on).removed ? state_->natives[*index].get() : nullptr;
}

}  // namespace adverb
