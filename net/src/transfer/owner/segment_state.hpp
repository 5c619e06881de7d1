#pragma once

#include <adverb/net/segment.hpp>
#include <adverb/runtime/detail/counted.hpp>
#include <adverb/runtime/detail/intrusive_list.hpp>
#include <adverb/runtime/event.hpp>
#include <adverb/verbs/detail/buffer_hold.hpp>
#include <adverb/verbs/region.hpp>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "note_queue.hpp"
#include "served_rail.hpp"
#include "transfer/protocol/lease_token.hpp"
#include "transfer/protocol/region_watch.hpp"
#include "transfer/protocol/segment_file.hpp"

namespace adverb::detail::transfers {

/// What one run of an engine offers. No serial number is used twice in a run.
struct catalog final : counted {
  [[nodiscard]] std::uint64_t next_serial() noexcept { return ++last_serial; }

  std::uint64_t run = 0;
  std::uint64_t last_serial = 0;
  /// The segments that are not withdrawn.
  std::map<std::string, segment_state*, std::less<>> by_name;
  std::map<std::uint64_t, segment_state*> by_serial;
  note_queue notes;
};

/// A WRITE from its `begin_write` until nothing more of it can land.
class open_write final : public counted, public list_node {
 public:
  open_write(counted_ptr<catalog> offered, std::uint64_t its_segment,
             std::uint64_t its_lease) noexcept
      : segment(its_segment), lease(its_lease), catalog_(std::move(offered)) {}

  /// Delivers its note. Only the first call counts.
  void close(const result<void>& outcome) noexcept {
    unlink();
    rails.clear();
    catalog_->notes.deliver(note, outcome);
  }

  const std::uint64_t segment;
  const std::uint64_t lease;
  /// All that it was given a key for, and that are not yet destroyed.
  std::vector<counted_ptr<served_rail>> rails;
  note_queue::reservation note;

 private:
  counted_ptr<catalog> catalog_;
};

/// The memory of `expose_mapped`.
struct mapped_memory {
  segment_file file;
  region registered;
};

class segment_state final : public counted {
 public:
  /// Enters itself in the catalog.
  segment_state(counted_ptr<catalog> offered, std::uint64_t serial, std::string_view name,
                registered_slice memory, access allowed, std::optional<mapped_memory> mapped);
  void on_handle_gone() noexcept override;

  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  [[nodiscard]] registered_slice memory() const noexcept { return memory_; }
  /// Fills in all but the keys.
  void describe(reply& answer) const noexcept;

  /// The ranges must lie within it.
  result<lease> lend(std::vector<byte_range> ranges, layering layers, access allowed,
                     duration term);
  /// Null unless it is still valid.
  [[nodiscard]] lease_state* find_lease(std::uint64_t serial) const noexcept;

  void add(open_write& begun) noexcept { writes_.push_back(begun); }
  /// Fences the open WRITEs of one lease, or all, and fails their notes with `reason`. The caller
  /// has seen to it that they get no more keys. Stop: has no effect.
  task<void> stop_writes(std::optional<std::uint64_t> of_lease, errc reason);
  void stop_writes_now(std::optional<std::uint64_t> of_lease, errc reason) noexcept;

  static task<void> withdraw(counted_ptr<segment_state> self);
  void withdraw_now() noexcept;

 private:
  friend lease_state;

  void leave_catalog() noexcept;
  [[nodiscard]] open_write* first_write(std::optional<std::uint64_t> of_lease) noexcept;

  counted_ptr<catalog> catalog_;
  std::uint64_t serial_;
  std::string name_;
  registered_slice memory_;
  buffer_hold hold_{origin_of(memory_).cell};
  access allowed_;
  bool is_withdrawn_ = false;
  std::optional<mapped_memory> mapped_;
  std::map<std::uint64_t, lease_state*> leases_;  ///< Those that are not settled.
  intrusive_list<open_write> writes_;
  region_watch watch_{memory_, callback<>::to<&segment_state::withdraw_now>(this)};
};

/// A lease is settled when no transfer can begin or be confirmed under it any more. It has ended
/// when its open WRITEs are fenced too.
class lease_state final : public counted {
 public:
  lease_state(counted_ptr<segment_state> segment, std::uint64_t serial, access allowed,
              time_point deadline, std::vector<std::byte> token);
  void on_handle_gone() noexcept override { revoke_now(); }

  [[nodiscard]] std::span<const std::byte> token() const noexcept { return token_; }
  [[nodiscard]] bool has_expired() const noexcept { return now() >= deadline_; }
  [[nodiscard]] bool allows(access wanted) const noexcept { return has(allowed_, wanted); }

  /// Only the first call counts.
  void settle(const result<void>& outcome) noexcept;
  static task<result<void>> end(counted_ptr<lease_state> self, bool waits_for_peer);
  void revoke_now() noexcept;

 private:
  void settle_unreleased() noexcept;

  counted_ptr<segment_state> segment_;
  std::uint64_t serial_;
  access allowed_;
  time_point deadline_;
  std::vector<std::byte> token_;
  result<void> outcome_;
  event settled_;
};

/// Whether `allowed` is remote_read, remote_write or both.
result<void> check_peer_access(access allowed);

}  // namespace adverb::detail::transfers
