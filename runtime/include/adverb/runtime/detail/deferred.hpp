#pragma once

#include <adverb/runtime/detail/callback.hpp>
#include <adverb/runtime/detail/intrusive_list.hpp>
#include <adverb/runtime/detail/pinned.hpp>

namespace adverb::detail {

class deferred_queue;

/// Work that is put off until this turn's coroutines have run, so that one call serves them all.
class deferred : list_node {
 public:
  enum class order : bool {
    /// The newest runs first, so that a reply goes out before a pending ACK and carries it.
    normal,
    /// Ahead of all normal work.
    first,
  };

  explicit deferred(callback<> action, order when = order::normal) noexcept
      : action_(action), order_(when) {}
  deferred(deferred&&) = delete;
  ~deferred() { cancel(); }

  /// On this thread's reactor. Does nothing if the action is due already.
  void request() noexcept;
  void cancel() noexcept;

 private:
  friend deferred_queue;
  friend intrusive_list<deferred>;

  callback<> action_;
  deferred_queue* due_in_ = nullptr;
  order order_;
};

/// A reactor's deferred work. A turn often has just one doorbell to ring, so the only one that is
/// due needs no list.
class deferred_queue : pinned {
 public:
  /// `on_listed` is called for each request that goes to a list.
  explicit deferred_queue(callback<> on_listed) noexcept : on_listed_(on_listed) {}
  ~deferred_queue();

  [[nodiscard]] bool empty() const noexcept {
    return sole_ == nullptr || (sole_ == &many_ && waiting_.empty() && running_.empty());
  }

  [[gnu::always_inline]] void request(deferred& work) noexcept {
    if (work.due_in_ != nullptr) return;
    work.due_in_ = this;
    if (sole_ != nullptr) [[unlikely]] {
      return add_to_many(work);
    }
    sole_ = &work;
  }

  /// Runs what is due. What an action requests may wait for the next call.
  [[gnu::always_inline]] void run() {
    deferred* const work = sole_;
    if (work == nullptr) return;
    sole_ = nullptr;
    work->due_in_ = nullptr;
    work->action_();
  }

  /// Until the next `run`, every request goes to a list, and so calls `on_listed`.
  void use_lists() noexcept;

 private:
  friend deferred;

  void add_to_list(deferred& work) noexcept;
  void add_to_many(deferred& work) noexcept;
  void run_many();

  /// The only one that is due, or `many_`, or null.
  deferred* sole_ = nullptr;
  /// Stands in for the two lists.
  deferred many_{callback<>::to<&deferred_queue::run_many>(this)};
  intrusive_list<deferred> waiting_;  ///< Of normal order, for the next `run`.
  intrusive_list<deferred> running_;  ///< The rest of this `run`, behind those that go first.
  callback<> on_listed_;
};

inline void deferred::cancel() noexcept {
  if (due_in_ == nullptr) return;
  if (due_in_->sole_ == this) due_in_->sole_ = nullptr;
  due_in_ = nullptr;
  unlink();
}

}  // namespace adverb::detail
