#pragma once

#include <adverb/runtime/detail/intrusive_list.hpp>

#include <cstdint>
#include <optional>

namespace adverb::detail {

/// Keeps something behind the one-sided operations that were awaited before it, where the queue
/// pair's own order does not: while they wait or go in pieces, and when messages take a lane.
class transfer_barrier {
 public:
  /// An operation that is not done. It is done once this is unlinked or destroyed.
  struct mark : list_node {
    std::uint64_t number = 0;
    std::optional<std::uint32_t> remote_key;  ///< Unless it may have several.
  };

  void add(mark& operation, std::optional<std::uint32_t> remote_key) noexcept {
    operation.number = ++latest_;
    operation.remote_key = remote_key;
    open_.push_back(operation);
  }

  [[nodiscard]] bool is_clear() const noexcept { return open_.empty(); }
  /// Stands for the operations so far. 0 stands for none.
  [[nodiscard]] std::uint64_t position() const noexcept { return latest_; }
  [[nodiscard]] bool has_passed(std::uint64_t position) noexcept {
    return open_.empty() || open_.front().number > position;
  }

  /// The same for those of them that may use `remote_key`.
  [[nodiscard]] bool has_passed(std::uint64_t position, std::uint32_t remote_key) noexcept {
    for (const mark& each : open_) {
      if (each.number > position) break;
      if (each.remote_key.value_or(remote_key) == remote_key) return false;
    }
    return true;
  }

 private:
  intrusive_list<mark> open_;
  std::uint64_t latest_ = 0;
};

}  // namespace adverb::detail
