#pragma once

#include <adverb/runtime/detail/counted.hpp>

#include <cstdint>
#include <map>
#include <optional>
#include <utility>

#include "transfer/protocol/segment_file.hpp"
#include "transfer_work.hpp"

namespace adverb::detail::transfers {

/// What the initiator keeps of the segments that it has used, so that a READ need not ask before it
/// begins. A transfer shares the entry, and so keeps its mapping.
class known_segments {
 public:
  struct entry final : counted {
    segment_keys keys;
    std::optional<segment_file> mapping;
  };

  [[nodiscard]] std::optional<counted_ptr<entry>> find(const segment_identity& which) const {
    const auto found = entries_.find({which.run, which.serial});
    return found != entries_.end() ? std::optional{found->second} : std::nullopt;
  }

  void remember(const reply& described, const segment_keys& keys, bool may_map) {
    const std::pair name{described.run, described.segment};
    auto found = entries_.find(name);
    if (found == entries_.end()) {
      make_room();
      const auto added = make_counted<entry>();
      if (may_map && described.file.process != 0) added->mapping = segment_file::map(described);
      found = entries_.emplace(name, added).first;
    }
    found->second->keys = keys;
  }

  void forget(const segment_identity& which) noexcept { entries_.erase({which.run, which.serial}); }
  void clear() noexcept { entries_.clear(); }

 private:
  /// Nothing tells of a segment that is withdrawn and never used again. Mappings go last, since a
  /// new one takes a page fault for each page.
  void make_room() noexcept {
    constexpr std::size_t most_entries = 1024;
    if (entries_.size() < most_entries) return;
    std::erase_if(entries_, [](const auto& each) { return !each.second->mapping; });
    if (entries_.size() > most_entries / 2) clear();
  }

  std::map<std::pair<std::uint64_t, std::uint64_t>, counted_ptr<entry>> entries_;
};

}  // namespace adverb::detail::transfers
