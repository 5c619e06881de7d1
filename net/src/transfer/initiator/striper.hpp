#pragma once

#include <adverb/runtime/detail/deferred.hpp>
#include <adverb/runtime/detail/intrusive_list.hpp>

#include <cstdint>

#include "rail.hpp"
#include "transfer_work.hpp"

namespace adverb::detail::transfers {

/// Deals batches out to the rails that have room. Transfers take turns, a batch at a time. A rail
/// over TCP gets nothing while one of another transport is open.
class striper : pinned {
 public:
  void add(rail& connected) noexcept;
  void remove(rail& ended) noexcept;
  /// Counts every rail that it has ever had.
  [[nodiscard]] std::uint64_t rails_added() const noexcept { return rails_added_; }
  [[nodiscard]] intrusive_list<rail>& rails() noexcept { return rails_; }

  /// It stays until it has no bytes waiting, or is unlinked. Its `changed` is set meanwhile
  /// whenever a rail comes or goes.
  void add(transfer_work& work) noexcept;
  [[nodiscard]] bool has_rail_for(const transfer_work& work) noexcept;
  void wake_waiting() noexcept;

  void on_room() noexcept {
    if (!waiting_.empty()) deal_soon_.request();
  }

 private:
  void deal() noexcept;
  [[nodiscard]] bool has_better_than_tcp() noexcept;
  [[nodiscard]] static bool is_in_use(const rail& each, bool spares_tcp) noexcept;

  intrusive_list<rail> rails_;
  intrusive_list<transfer_work> waiting_;
  std::uint64_t rails_added_ = 0;
  deferred deal_soon_{callback<>::to<&striper::deal>(this)};
};

}  // namespace adverb::detail::transfers
