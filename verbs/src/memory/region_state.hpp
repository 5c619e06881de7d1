#pragma once

#include <adverb/verbs/detail/region_keys.hpp>
#include <adverb/verbs/internal/driver.hpp>
#include <adverb/verbs/protection_domain.hpp>

#include <sys/mman.h>

#include <atomic>
#include <memory>
#include <span>
#include <vector>

namespace adverb::detail {

struct unmap {
  void operator()(std::byte* start) const noexcept { ::munmap(start, size); }
  std::size_t size;
};

using mapping = std::unique_ptr<std::byte, unmap>;

inline constinit std::atomic<std::uint64_t> bytes_registered_in_process = 0;

/// Whether requests of this process may name a region, or only the peer's.
enum class local_use : bool { none, any };

/// One registration for each device of a domain.
struct region_state : pinned {
  static result<region> create(const protection_domain& domain, std::span<std::byte> memory,
                               access allowed, mapping owned, local_use use = local_use::any);

  region_state(protection_domain its_domain, std::span<std::byte> its_memory, access allowed,
               mapping owned);
  ~region_state();

  /// Null stands for a device that has been removed.
  void add(driver::owned<ibv_mr> native);

  protection_domain domain;
  std::span<std::byte> memory;
  mapping owned_memory;
  std::vector<driver::owned<ibv_mr>> natives;
  region_keys keys;
  local_use use = local_use::none;  ///< Until it is registered.
};

}  // namespace adverb::detail
