#pragma once

#include <adverb/net/transfer_engine.hpp>
#include <adverb/runtime/event.hpp>

#include <cstddef>
#include <list>
#include <utility>

namespace adverb::detail::transfers {

/// An engine's notes. Each gets its memory when its WRITE begins, so delivering it can't fail.
class note_queue : pinned {
 public:
  /// Holds one note or none.
  using reservation = std::list<transfer_note>;

  [[nodiscard]] bool is_full() const noexcept { return reserved_ + unread_.size() >= capacity; }

  [[nodiscard]] reservation reserve(transfer_note note) {
    reservation made;
    made.push_back(std::move(note));
    ++reserved_;
    return made;
  }

  void deliver(reservation& note, const result<void>& outcome) noexcept {
    if (note.empty()) return;
    note.front().outcome = outcome;
    unread_.splice(unread_.end(), note);
    --reserved_;
    changed_.set();
  }

  void close() noexcept {
    is_closed_ = true;
    changed_.set();
  }

  task<result<transfer_note>> take() {
    constexpr literal operation = "wait for a note";
    const activity doing{operation};
    co_await describe_as{doing};
    while (unread_.empty()) {
      if (is_closed_) co_return error{errc::closed, operation};
      changed_.reset();
      const result<void> waited = co_await changed_.wait();
      if (!waited) co_return waited.error().with_operation(operation);
    }
    transfer_note oldest = std::move(unread_.front());
    unread_.pop_front();
    co_return oldest;
  }

 private:
  static constexpr std::size_t capacity = 16'384;

  std::list<transfer_note> unread_;
  std::size_t reserved_ = 0;
  bool is_closed_ = false;
  event changed_;
};

}  // namespace adverb::detail::transfers
