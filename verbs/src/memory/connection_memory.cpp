#include <adverb/runtime/internal/out_of_memory.hpp>
#include <adverb/verbs/internal/connection_memory.hpp>

#include <mutex>
#include <utility>

#include "core/status_errors.hpp"
#include "region_state.hpp"

namespace adverb::detail {
namespace {

result<region> register_with(const connection_memory& on, const memory_range& range, access allowed,
                             mapping owned) try {
  auto state = std::make_unique<region_state>(region_role::connection, on.domain(), range, allowed,
                                              std::move(owned));
  result<registration> made =
      registration::make(*state->domain, on.device_index(), range, state->allowed);
  if (!made) return made.error();
  state->set(on.device_index(), std::move(*made));
  return region{std::move(state)};
} catch (const std::bad_alloc&) {
  return out_of_memory("register memory");
}

}  // namespace

error unreachable_memory_error() noexcept {
  return because(errc::local_access,
                 "the CPU can't touch the memory, and this connection's device is the CPU",
                 "connect over RDMA, or copy through ordinary memory");
}

connection_memory::connection_memory(protection_domain domain, const device& on) noexcept
    : domain_(std::move(domain)),
      device_index_(*domain_state::of(domain_).index_of(on)),
      driver_(&driver::of(on)) {}

result<region> connection_memory::allocate(std::uint64_t size, access allowed) const {
  result<mapping> memory = map_memory(size, std::nullopt);
  if (!memory) return memory.error();
  const memory_range range{reinterpret_cast<std::uintptr_t>(memory->get()), size};
  return register_with(*this, range, allowed | access::relaxed_ordering, std::move(*memory));
}

result<region> connection_memory::register_range(const memory_range& range, access allowed) const {
  if (range.is_opaque) {
    return because(
               errc::unsupported,
               "a borrowed region that does not go by virtual address can't be registered again",
               "on a device with windows, register and borrow it with access::window_bind")
        .with_operation("register memory");
  }
  return register_with(*this, range, allowed, nullptr);
}

std::optional<region> connection_memory::share_read_target(const registered_slice& plain) const {
  const auto takes_reads = [&](const region_state& each) {
    return each.holds(plain) && each.may_be_shared() && each.writable &&
           each.natives[device_index_] &&
           (!driver_->capabilities.reads_need_remote_write ||
            has_any(each.allowed, access::read_target | access::remote_write));
  };
  const domain_state& members = domain_state::of(domain_);
  const std::scoped_lock lock{members.mutex};
  const region_state* const found =
      members.regions.find(plain.address(), plain.size(), takes_reads);
  if (found == nullptr) return std::nullopt;
  auto state = std::make_unique<region_state>(region_role::shared, domain_,
                                              found->range.part(plain.address(), plain.size()),
                                              access::read_target);
  state->set(device_index_, {found->natives[device_index_], found->by_device[device_index_]});
  return region{std::move(state)};
}

memory_range connection_memory::range_of(const registered_slice& memory) const noexcept {
  if (const region_state* const own = region_state::of(memory)) {
    return own->range.part(memory.address(), memory.size());
  }
  const auto bars_the_cpu = [&memory](const region_state& each) {
    return !each.cpu_accessible && each.holds(memory);
  };
  const domain_state& members = domain_state::of(domain_);
  const std::scoped_lock lock{members.mutex};
  return {.address = memory.address(),
          .size = memory.size(),
          .cpu_accessible =
              members.regions.find(memory.address(), memory.size(), bars_the_cpu) == nullptr};
}

result<void> connection_memory::check_reach(const memory_range& range) const noexcept {
  if (driver_->is_cpu && !range.cpu_accessible) return unreachable_memory_error();
  return {};
}

void connection_memory::dispose(std::shared_ptr<void> object) const noexcept {
  const domain_state& members = domain_state::of(domain_);
  // A child of `fork` frees nothing of its parent's device, and needs no thread for that.
  if (is_slow() && !members.is_borrowed && !members.process.is_inherited()) {
    detail::dispose(std::move(object));
  }
}

void connection_memory::dispose(region allocated, std::shared_ptr<void> until_freed) const noexcept
    try {
  if (!is_slow()) return;
  using in_order = std::pair<std::shared_ptr<void>, region>;  // The region is destroyed first.
  dispose(std::make_shared<in_order>(std::move(until_freed), std::move(allocated)));
} catch (const std::bad_alloc&) {
  // It has been destroyed here instead.
  return;
}

void background_allocation::start(const connection_memory& memory, std::uint64_t size,
                                  access allowed, std::shared_ptr<void> until_freed) noexcept {
  if (memory.is_slow()) {
    try {
      call_ = std::make_unique<slow_call>(callback<>::to<&background_allocation::report>(this));
      job_ = std::make_shared<job>(job{memory, std::move(until_freed)});
      return call_->start([shared = job_, size, allowed] {
        shared->outcome.emplace(shared->memory.allocate(size, allowed));
      });
    } catch (const std::bad_alloc&) {
      result<region> failure = out_of_memory("allocate");
      return on_done_(failure);
    }
  }
  result<region> outcome = memory.allocate(size, allowed);
  on_done_(outcome);
}

void background_allocation::cancel() noexcept {
  if (!job_) return;
  const connection_memory memory = job_->memory;
  domain_state::of(memory.domain()).is_borrowed ? call_->finish() : call_->abandon();
  memory.dispose(std::move(job_));
}

void background_allocation::report() noexcept {
  const std::shared_ptr<job> done = std::move(job_);
  on_done_(*done->outcome);
}

}  // namespace adverb::detail
