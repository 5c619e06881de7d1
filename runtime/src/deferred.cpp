#include <adverb/runtime/detail/deferred.hpp>

#include <utility>

namespace adverb::detail {

deferred_queue::~deferred_queue() {
  use_lists();
  running_.take_all_of(waiting_);
  while (!running_.empty()) running_.pop_front().due_in_ = nullptr;
}

void deferred_queue::use_lists() noexcept {
  deferred* const was_sole = std::exchange(sole_, &many_);
  if (was_sole != nullptr && was_sole != &many_) add_to_list(*was_sole);
}

void deferred_queue::add_to_list(deferred& work) noexcept {
  (work.order_ == deferred::order::first ? running_ : waiting_).push_front(work);
}

void deferred_queue::add_to_many(deferred& work) noexcept {
  use_lists();
  add_to_list(work);
  on_listed_();
}

void deferred_queue::run_many() {
  // So that a receive which an action requests still goes ahead of the sends that are left.
  sole_ = &many_;
  running_.take_all_of(waiting_);
  while (!running_.empty()) {
    deferred& work = running_.pop_front();
    work.due_in_ = nullptr;
    work.action_();
  }
  if (waiting_.empty()) sole_ = nullptr;
}

}  // namespace adverb::detail
