#pragma once

#include <adverb/runtime/reactor_group.hpp>

#include <cstddef>
#include <cstdint>
#include <vector>

namespace sample {

/// The values of `--cores` and `--cpus`.
struct core_options {
  [[nodiscard]] adverb::reactor_group_options group() const {
    const std::size_t usual = cpus.empty() ? 1 : cpus.size();
    return {.count = count == unset ? usual : count, .cpus = cpus};
  }

  static constexpr std::uint64_t unset = UINT64_MAX;
  std::uint64_t count = unset;
  std::vector<std::size_t> cpus;
};

}  // namespace sample
