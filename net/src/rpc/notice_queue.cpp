#include "notice_queue.hpp"

#include <adverb/runtime/internal/rare_state.hpp>

namespace adverb::detail {

notice_queue::~notice_queue() {
  // One at a time, since cancelling one may let another through, which then leaves the list.
  while (!empty()) waiting_.pop_back();
}

void notice_queue::send(message content) {
  notice& added = waiting_.emplace_back(*this, std::move(content));
  added.place = std::prev(waiting_.end());
  if (added.send.start()) return added.forget();
  note_rare_state("cancel waits for credit");
}

}  // namespace adverb::detail
