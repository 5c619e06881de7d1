#include <adverb/runtime/internal/out_of_memory.hpp>
#include <adverb/runtime/internal/slow_call.hpp>
#include <adverb/verbs/internal/domain_use.hpp>
#include <adverb/verbs/protection_domain.hpp>

#include "region_state.hpp"

namespace adverb {
namespace {

using detail::domain_state;
using detail::memory_range;
using detail::region_state;

result<memory_range> checked_range(const memory_source& source, access allowed) {
  result<memory_range> range = memory_range::of(source);
  if (!range || range->writable) return range;
  if (!detail::has_any(allowed, access::read_target | detail::peer_writes)) return range;
  return error{errc::invalid_argument, "register memory"}.with_cause(
      "read-only memory can't allow read_target, remote_write or remote_atomic");
}

/// Gives `make(domain)`.
template <class Make>
task<result<region>> without_blocking(protection_domain domain, Make make) {
  if (!domain_state::of(domain).registers_slowly()) co_return make(domain);
  auto making = detail::off_reactor([&] { return make(domain); });
  co_return co_await making;
}

}  // namespace

result<protection_domain> protection_domain::create(std::span<const device> devices) try {
  const error invalid{errc::invalid_argument, "create a protection domain"};
  if (devices.empty()) return invalid.with_cause("it needs a device");
  auto state = std::make_shared<domain_state>();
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

result<region> protection_domain::allocate(std::uint64_t size, access allowed) const {
  return allocate_on_node(size, allowed, std::nullopt);
}

result<region> protection_domain::allocate_on_node(std::uint64_t size, access allowed,
                                                   std::optional<unsigned> numa_node) const {
  result<detail::mapping> memory = detail::map_memory(size, numa_node);
  if (!memory) return memory.error();
  const memory_range range{reinterpret_cast<std::uintptr_t>(memory->get()), size};
  return region_state::create(*this, range, allowed, std::move(*memory));
}

task<result<region>> protection_domain::allocate_async(std::uint64_t size, access allowed,
                                                       std::optional<unsigned> numa_node) const {
  return detail::or_out_of_memory("allocate", [&] {
    return without_blocking(*this, [size, allowed, numa_node](const protection_domain& domain) {
      return domain.allocate_on_node(size, allowed, numa_node);
    });
  });
}

result<region> protection_domain::register_memory(std::span<std::byte> memory,
                                                  access allowed) const {
  return register_source(memory, allowed);
}

result<region> protection_domain::register_source(memory_source source, access allowed) const try {
  const result<memory_range> range = checked_range(source, allowed);
  if (!range) return range.error();
  return region_state::create(*this, *range, allowed);
} catch (const std::bad_alloc&) {
  return detail::out_of_memory("register memory");
}

task<result<region>> protection_domain::register_async(memory_source source, access allowed) const {
  return detail::or_out_of_memory("register memory", [&] {
    return without_blocking(*this, [source, allowed](const protection_domain& domain) {
      return domain.register_source(source, allowed);
    });
  });
}

result<region> protection_domain::borrow_region(ibv_mr& native, access allowed) const {
  return borrow_source(native, std::span{static_cast<std::byte*>(native.addr), native.length},
                       allowed);
}

result<region> protection_domain::borrow_source(ibv_mr& native, memory_source source,
                                                access allowed) const try {
  const error invalid{errc::invalid_argument, "borrow a region"};
  const auto& natives = domain_state::of(*this).natives;
  if (natives.size() != 1 || natives.front().get() != native.pd) {
    return invalid.with_cause("it is of another protection domain");
  }
  result<memory_range> range = checked_range(source, allowed);
  if (!range) return range.error();
  if (range->size > native.length) return invalid.with_cause("it is shorter than the source");
  const memory_range by_address{reinterpret_cast<std::uintptr_t>(native.addr), native.length};
  range->is_opaque =
      !range->cpu_accessible && !range->dma_buf && !by_address.holds(range->address, range->size);

  auto state =
      std::make_unique<region_state>(detail::region_role::borrowed, *this, *range, allowed);
  state->set(0, {detail::borrowed(native), {native.lkey, native.rkey}});
  return region{std::move(state)};
} catch (const std::bad_alloc&) {
  return detail::out_of_memory("borrow a region");
}

std::span<const device> protection_domain::devices() const noexcept {
  return domain_state::of(*this).devices;
}

ibv_pd* protection_domain::native_handle(const device& on) const noexcept {
  const auto index = domain_state::of(*this).index_of(on);
  if (!index || detail::driver::of(on).removed || !detail::start_using(*this, on)) return nullptr;
  return state_->natives[*index].get();
}

}  // namespace adverb
