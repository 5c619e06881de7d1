#pragma once

#include <adverb/adverb.hpp>

#include <cstdint>
#include <optional>
#include <vector>

#include "kv/shard.hpp"

namespace kv {

/// Owns the shards, which are in one region that clients may READ, and a core for each shard.
class store {
 public:
  /// Throws `adverb::exception` if `bytes` gives a shard less than 64 KiB or more than 32 GiB, or
  /// can't be registered.
  store(const adverb::protection_domain& domain, std::uint64_t bytes,
        const adverb::reactor_group_options& cores);
  /// For a simulation: creates one shard on the calling reactor, with a fixed hash seed.
  store(const adverb::protection_domain& domain, std::uint64_t bytes, std::uint64_t seed);

  [[nodiscard]] const geometry& shape() const noexcept { return shape_; }
  [[nodiscard]] adverb::registered_slice memory() const noexcept { return memory_; }
  [[nodiscard]] const adverb::reactor_group& cores() const noexcept { return *cores_; }

  /// The shard of the calling core.
  [[nodiscard]] std::size_t own_index() const noexcept {
    return cores_ ? *cores_->current_index() : 0;
  }
  [[nodiscard]] shard& own_shard() noexcept { return shards_[own_index()]; }

  /// Calls `action(shard)` on the shard's core, and returns the action's `result`.
  template <class Action>
  adverb::task<std::invoke_result_t<Action&, shard&>> on_shard(std::size_t index, Action action) {
    if (!cores_ || cores_->current_index() == index) co_return action(shards_[index]);
    co_return co_await adverb::run_on(cores()[index], action, std::ref(shards_[index]));
  }

 private:
  store(const adverb::protection_domain& domain, geometry shape);

  geometry shape_;
  adverb::region memory_;
  std::vector<shard> shards_;
  std::optional<adverb::reactor_group> cores_;
};

}  // namespace kv
