#include "striper.hpp"

namespace adverb::detail::transfers {

void striper::add(rail& connected) noexcept {
  rails_.push_back(connected);
  connected.number = ++rails_added_;
  wake_waiting();
}

void striper::remove(rail& ended) noexcept {
  ended.unlink();
  wake_waiting();
  on_room();
}

void striper::wake_waiting() noexcept {
  for (transfer_work& each : waiting_) each.changed.set();
}

void striper::add(transfer_work& work) noexcept {
  if (!work.has_waiting()) return;
  if (!work.linked()) waiting_.push_back(work);
  deal_soon_.request();
}

bool striper::has_better_than_tcp() noexcept {
  for (const rail& each : rails_) {
    if (each.is_open() && each.transport() != transport::tcp) return true;
  }
  return false;
}

bool striper::is_in_use(const rail& each, bool spares_tcp) noexcept {
  return each.is_open() && (!spares_tcp || each.transport() != transport::tcp);
}

bool striper::has_rail_for(const transfer_work& work) noexcept {
  const bool spares_tcp = has_better_than_tcp();
  for (const rail& each : rails_) {
    if (is_in_use(each, spares_tcp) && each.can_carry(work)) return true;
  }
  return false;
}

void striper::deal() noexcept {
  const time_point time = now();
  const bool spares_tcp = has_better_than_tcp();
  // Those that no rail with room can carry. They keep their turn.
  intrusive_list<transfer_work> passed_over;
  while (!waiting_.empty()) {
    transfer_work& work = waiting_.front();
    bool any_has_room = false;
    rail* idlest = nullptr;
    for (rail& each : rails_) {
      if (!each.has_room() || !is_in_use(each, spares_tcp)) continue;
      any_has_room = true;
      if (work.has_waiting() && each.can_carry(work) &&
          (idlest == nullptr || each.load() < idlest->load())) {
        idlest = &each;
      }
    }
    if (!any_has_room) break;
    waiting_.pop_front();
    if (idlest != nullptr) idlest->take_batch(work, time);
    if (work.has_waiting()) (idlest != nullptr ? waiting_ : passed_over).push_back(work);
  }
  passed_over.take_all_of(waiting_);
  waiting_.take_all_of(passed_over);
  for (rail& each : rails_) each.post();
}

}  // namespace adverb::detail::transfers
