// The calls of the ibverbs driver that concern memory.

#include <adverb/runtime/internal/shortage.hpp>

#include <cerrno>

#include "ibverbs_driver.hpp"

namespace adverb::detail {

result<driver::owned<ibv_mr>> ibverbs_driver::register_memory(const owned<ibv_pd>& domain,
                                                              std::span<std::byte> memory,
                                                              unsigned native_access) {
  const auto objects = usable();
  if (!objects) return objects.error();
  ibv_mr* const region =
      ibv_reg_mr_iova2(domain.get(), memory.data(), memory.size(),
                       reinterpret_cast<std::uintptr_t>(memory.data()), native_access);
  if (region == nullptr) {
    const error failure = shortage::from_pinning(errno, "register memory with");
    return failure.with_cause("{} bytes", memory.size()).with_peer(name);
  }
  return (*objects)->own(region, ibv_dereg_mr, domain);
}

}  // namespace adverb::detail
