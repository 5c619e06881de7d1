#include <adverb/runtime/internal/out_of_memory.hpp>
#include <adverb/runtime/internal/shortage.hpp>
#include <adverb/verbs/detail/region_keys.hpp>
#include <adverb/verbs/protection_domain.hpp>

#include <sys/mman.h>

#include <cerrno>

#include "domain_state.hpp"
#include "region_state.hpp"

namespace adverb {
namespace {

error empty_region_error() {
  return error{errc::invalid_argument, "register memory"}.with_cause("a region can't be empty");
}

}  // namespace

result<protection_domain> protection_domain::create(std::span<const device> devices) try {
  const error invalid{errc::invalid_argument, "create a protection domain"};
  if (devices.empty()) return invalid.with_cause("it needs a device");
  auto state = std::make_shared<detail::domain_state>();
  for (const device& member : devices) {
    if (state->index_of(member)) {
      return invalid.with_cause("{} is listed twice", member.name());
    }
    auto native = detail::driver::of(member).create_domain();
    if (!native) return native.error();
    state->devices.push_back(member);
    state->natives.push_back(std::move(*native));
  }
  return protection_domain{std::move(state)};
} catch (const std::bad_alloc&) {
  return detail::out_of_memory("create a protection domain");
}

result<region> protection_domain::borrow_region(ibv_mr& native, access allowed) const {
  const auto& natives = detail::domain_state::of(*this).natives;
  if (natives.size() != 1 || natives.front().get() != native.pd) {
    return error{errc::invalid_argument, "borrow a region"}.with_cause(
        "it is of another protection domain");
  }
  const std::span memory{static_cast<std::byte*>(native.addr), native.length};
  auto state = std::make_unique<detail::region_state>(*this, memory, allowed, nullptr);
  state->add(detail::borrowed(native));
  state->use = detail::local_use::any;
  return region{std::move(state)};
}

result<region> protection_domain::allocate(std::uint64_t size, access allowed) const {
  if (size == 0) return empty_region_error();
  void* const start =
      ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) {
    return detail::shortage::from_mmap(errno, "allocate", size).with_cause("{} bytes", size);
  }
  // Huge pages spare the CPU and the device most of their misses in address translation.
  if (size >= 2U << 20U) ::madvise(start, size, MADV_HUGEPAGE);
  const std::span memory{static_cast<std::byte*>(start), size};
  return detail::region_state::create(*this, memory, allowed,
                                      detail::mapping{memory.data(), {size}});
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
