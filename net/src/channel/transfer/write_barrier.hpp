#pragma once

#include <adverb/runtime/detail/intrusive_list.hpp>

#include <cstdint>

namespace adverb::detail {

/// Keeps a message behind the WRITEs that were awaited before it, where the queue pair's own order
/// does not: while a WRITE waits or goes in pieces, and when messages take a lane.
class write_barrier {
 public:
  /// A WRITE that is not done. It is done once this is unlinked or destroyed.
  struct mark : list_node {
    std::uint64_t number = 0;
  };

  void add(mark& write) noexcept {
    write.number = ++latest_;
    open_.push_back(write);
  }

  [[nodiscard]] bool is_clear() const noexcept { return open_.empty(); }
  /// Stands for the WRITEs so far. 0 stands for none.
  [[nodiscard]] std::uint64_t position() const noexcept { return latest_; }
  [[nodiscard]] bool has_passed(std::uint64_t position) noexcept {
    return open_.empty() || open_.front().number > position;
  }

 private:
  intrusive_list<mark> open_;
  std::uint64_t latest_ = 0;
};

}  // namespace adverb::detail
