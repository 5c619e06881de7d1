#include "scratch_cells.hpp"

#include <adverb/runtime/internal/out_of_memory.hpp>

#include <bit>

namespace adverb::detail {

scratch_cells::~scratch_cells() {
  if (ready()) supply_->memory.dispose(std::move(*supply_->cells));
}

result<void> scratch_cells::provide(const protection_domain& domain,
                                    const request_rules& rules) noexcept try {
  if (ready()) return {};
  if (supply_ && supply_->is_awaited) return supply_->outcome;
  supply_ =
      std::make_unique<supply>(connection_memory{domain, domain.devices()[rules.device_index]},
                               callback<result<region>&>::to<&scratch_cells::on_allocated>(this));
  count_ = std::bit_ceil(rules.limits.send_depth);
  supply_->allocation.start(supply_->memory, std::uint64_t{count_} * atomic_size,
                            access::read_target);
  supply_->is_awaited = supply_->allocation.running();
  return supply_->outcome;
} catch (const std::bad_alloc&) {
  return out_of_memory("register memory");
}

void scratch_cells::on_allocated(result<region>& made) noexcept {
  if (made) {
    const registered_slice all = supply_->cells.emplace(std::move(*made));
    start_ = {.addr = all.address(), .lkey = supply_->memory.keys_of(all).local};
  } else {
    supply_->outcome = made.error();
  }
  if (supply_->is_awaited) on_settled_();
  supply_->is_awaited = false;
}

}  // namespace adverb::detail
