#pragma once

#include <adverb/verbs/flags.hpp>

#include <cstdint>
#include <vector>

namespace adverb::detail {

class domain_state;

/// What a connection needs to know about a region in order to use a slice of it.
struct region_keys {
  struct pair {
    std::uint32_t local;
    std::uint32_t remote;
  };

  const domain_state* domain = nullptr;
  std::vector<pair> by_device;  ///< In the order of the domain's devices.
  access allowed = access::local;
  bool cpu_readable = true;  ///< Inlining copies with the CPU, which can't read all memory.
};

}  // namespace adverb::detail
