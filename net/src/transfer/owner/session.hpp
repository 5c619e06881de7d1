#pragma once

#include <adverb/runtime/detail/counted.hpp>
#include <adverb/runtime/event.hpp>

#include <cstdint>
#include <deque>
#include <map>
#include <vector>

#include "segment_state.hpp"
#include "served_rail.hpp"

namespace adverb::detail::transfers {

/// What the owner knows of one initiator, over all of its rails.
///
/// Its requests are numbered, and after a failure come again on another rail. Each is carried out
/// once and in order, and its reply is kept until the initiator is known to have it.
class session final : public counted {
 public:
  explicit session(counted_ptr<catalog> offered)
      : serial(offered->next_serial()), catalog_(std::move(offered)) {}

  [[nodiscard]] bool has_had_requests() const noexcept { return next_request_ > 0; }

  /// Answers the requests that come on one of its rails, and gives the reason why that ended.
  task<error> serve(served_rail& rail);
  /// Fails its open WRITEs. It must have no rail left.
  void end(const error& reason) noexcept;

  const std::uint64_t serial;
  /// A rail stays here until its queue pair is destroyed.
  std::vector<counted_ptr<served_rail>> rails;
  /// Set when a rail is added.
  event rejoined;
  /// It has closed a channel in order, and so will not come back.
  bool has_left = false;

 private:
  task<void> fence(const request& asked);
  /// Empty for a late copy of a request whose reply has arrived.
  result<wire_bytes> answer_once(const request& asked, const served_rail& via);
  reply answer(const request& asked, const served_rail& via);
  /// Sets `target` if the segment is there.
  reply_status find_target(const request& asked, segment_state*& target) const noexcept;
  reply_status begin_write(const request& asked, segment_state* target, reply_status found,
                           const served_rail& via);
  reply_status finish(const request& asked, segment_state* target, reply_status found) noexcept;
  reply_status give_keys(const request& asked, const segment_state& target, reply& answer);

  counted_ptr<catalog> catalog_;
  std::uint64_t next_request_ = 0;
  std::deque<wire_bytes> replies_;  ///< To the latest requests.
  std::map<std::uint64_t, counted_ptr<open_write>> writes_;
};

}  // namespace adverb::detail::transfers
