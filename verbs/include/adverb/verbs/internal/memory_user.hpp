#pragma once

#include <adverb/runtime/detail/callback.hpp>
#include <adverb/runtime/detail/intrusive_list.hpp>
#include <adverb/runtime/error.hpp>
#include <adverb/verbs/detail/region_keys.hpp>

#include <compare>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace adverb::detail {

/// One way to name a region: by its address, as a slice does, or by its lkey, as an SGE does.
struct region_name {
  static region_name of(const region_keys* region) noexcept {
    return {reinterpret_cast<std::uintptr_t>(region)};
  }
  static region_name of(const domain_state* domain, std::size_t device_index,
                        std::uint32_t local_key) noexcept {
    return {reinterpret_cast<std::uintptr_t>(domain), device_index, local_key};
  }

  auto operator<=>(const region_name&) const = default;

  std::uintptr_t owner = 0;
  std::size_t device_index = 0;
  std::uint32_t local_key = 0;
};

using region_visitor = callback<region_name>;

/// Why the connection of a destroyed region's user ends.
inline error region_destroyed_error() {
  return error{errc::disconnected}.with_cause(
      "the connection was ended because a region was destroyed under a request or a grant");
}

/// Something that may touch regions after its caller has suspended, such as a work queue, and so
/// must hear before one of them is destroyed on its thread.
///
/// An operation only marks its user as changed. Destroying a region first files the changed users
/// in an index, under the regions that they list, and then looks its own users up there. So it
/// never visits an idle connection, and the data path never hashes or allocates.
class memory_user : list_node {
 public:
  /// Calls `on_region_destroyed` on each of this thread's users of the region.
  static void release(const region_keys& region) noexcept;

  memory_user(memory_user&&) = delete;

  /// It may list a region now that it did not list before.
  void note_new_use() noexcept {
    if (!linked()) mark_changed();
  }

  /// It uses no region any more. Must precede the end of its thread, if it is to outlive that.
  void end_uses() noexcept;

 protected:
  memory_user() = default;
  ~memory_user() { end_uses(); }

 private:
  friend intrusive_list<memory_user>;

  /// Visits the regions that it uses now, in any order and as often as it likes. Its next new use
  /// must call `note_new_use`.
  virtual void list_regions(region_visitor visit) = 0;
  /// Once this returns, neither the CPU nor a device may touch any of the regions that it listed.
  virtual void on_region_destroyed() noexcept = 0;

  void mark_changed() noexcept;
  /// Says whether there was memory for that. If not, it is filed under nothing.
  [[nodiscard]] bool try_refile() noexcept;
  void unfile() noexcept;
  [[nodiscard]] bool uses(region_name name) noexcept;
  static void release(region_name name) noexcept;

  std::vector<region_name> filed_under_;  ///< Sorted.
};

}  // namespace adverb::detail
