#pragma once

#include <adverb/verbs/detail/region_keys.hpp>
#include <adverb/verbs/internal/driver.hpp>
#include <adverb/verbs/protection_domain.hpp>

#include <sys/mman.h>

#include <memory>
#include <span>
#include <vector>

namespace adverb::detail {

struct unmap {
  void operator()(std::byte* start) const noexcept { ::munmap(start, size); }
  std::size_t size;
};

using mapping = std::unique_ptr<std::byte, unmap>;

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
};

}  // namespace adverb::detail
