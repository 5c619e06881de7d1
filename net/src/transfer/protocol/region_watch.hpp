#pragma once

#include <adverb/runtime/detail/callback.hpp>
#include <adverb/verbs/internal/memory_user.hpp>
#include <adverb/verbs/registered_slice.hpp>

namespace adverb::detail::transfers {

/// Calls back before this thread destroys the region of `memory`.
class region_watch final : memory_user {
 public:
  region_watch(const registered_slice& memory, callback<> on_destroyed) noexcept
      : region_(region_name::of(origin_of(memory).region)), on_destroyed_(on_destroyed) {
    if (origin_of(memory).region != nullptr) note_new_use();
  }

  void stop() noexcept { end_uses(); }

 private:
  void list_regions(region_visitor visit) override { visit(region_); }
  void on_region_destroyed() noexcept override { on_destroyed_(); }

  region_name region_;
  callback<> on_destroyed_;
};

}  // namespace adverb::detail::transfers
