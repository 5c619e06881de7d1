#pragma once

#include <adverb/runtime/internal/watch.hpp>

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

namespace adverb::detail {

/// A back end's watches, by ticket. A tag is a ticket and a generation, so a report that comes
/// after its watch has gone matches nothing. No tag has its top bit set.
class watch_table {
 public:
  struct entry {
    callback<poll_events> on_ready;
    int fd = -1;
    poll_events wanted = 0;
    std::uint32_t generation = 0;
    bool watched = false;
    bool relayed = false;  ///< Watched by way of another descriptor.
    std::uint32_t next_free = 0;
  };

  std::uint32_t add(int fd, poll_events wanted, callback<poll_events> on_ready) {
    if (first_free_ == size()) entries_.push_back({.on_ready = on_ready, .next_free = size() + 1});
    const std::uint32_t ticket = first_free_;
    first_free_ = entries_[ticket].next_free;
    entries_[ticket] = {on_ready, fd, wanted, entries_[ticket].generation, true};
    return ticket;
  }

  void remove(std::uint32_t ticket) noexcept {
    renew_tag(ticket);
    entries_[ticket].watched = false;
    entries_[ticket].next_free = std::exchange(first_free_, ticket);
  }

  void mark_relayed(std::uint32_t ticket) noexcept { entries_[ticket].relayed = true; }

  void renew_tag(std::uint32_t ticket) noexcept {
    entries_[ticket].generation = (entries_[ticket].generation + 1) & (UINT32_MAX >> 1U);
  }

  void report(std::uint32_t ticket, poll_events events) const {
    // A copy, since the callback may add a watch.
    const callback<poll_events> on_ready = entries_[ticket].on_ready;
    on_ready(events);
  }

  [[nodiscard]] std::uint64_t tag_of(std::uint32_t ticket) const noexcept {
    return std::uint64_t{entries_[ticket].generation} << 32U | ticket;
  }

  [[nodiscard]] std::optional<std::uint32_t> ticket_for(std::uint64_t tag) const noexcept {
    const auto ticket = static_cast<std::uint32_t>(tag);
    if (ticket < size() && tag == tag_of(ticket)) return ticket;
    return std::nullopt;
  }

  [[nodiscard]] const entry& operator[](std::uint32_t ticket) const noexcept {
    return entries_[ticket];
  }
  [[nodiscard]] std::uint32_t size() const noexcept {
    return static_cast<std::uint32_t>(entries_.size());
  }

 private:
  std::vector<entry> entries_;
  std::uint32_t first_free_ = 0;  ///< `size()` if none is.
};

}  // namespace adverb::detail
