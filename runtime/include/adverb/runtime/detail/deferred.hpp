#pragma once

#include <adverb/runtime/detail/callback.hpp>
#include <adverb/runtime/detail/intrusive_list.hpp>
#include <adverb/runtime/detail/pinned.hpp>

namespace adverb::detail {

class deferred_queue;

/// An action that is postponed until the coroutines of this reactor iteration have run, so that one
/// call serves them all. Ringing a doorbell is the main example.
class deferred : list_node {
 public:
  enum class order : bool {
    /// The most recently requested action runs first, so that a reply goes out before a pending ACK
    /// and can carry the ACK.
    normal,
    /// Runs before all `normal` actions.
    first,
  };

  explicit deferred(callback<> action, order when = order::normal) noexcept
      : action_(action), order_(when) {}
  deferred(deferred&&) = delete;
  ~deferred() { cancel(); }

  /// Queues the action on this thread's reactor. Does nothing if it is already queued.
  void request() noexcept;
  void cancel() noexcept;

 private:
  friend deferred_queue;
  friend intrusive_list<deferred>;

  callback<> action_;
  deferred_queue* due_in_ = nullptr;
  order order_;
};

/// A reactor's queue of deferred actions. An iteration often has just one doorbell to ring, so a
/// single action is stored in a pointer, and the lists are used only for two or more.
class deferred_queue : pinned {
 public:
  /// `on_listed` is called each time a requested action is added to one of the lists.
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

  /// Runs the queued actions. An action that is requested during this call might be left for the
  /// next call.
  [[gnu::always_inline]] void run() {
    deferred* const work = sole_;
    if (work == nullptr) return;
    sole_ = nullptr;
    work->due_in_ = nullptr;
    work->action_();
  }

  /// Until the next `run`, adds every requested action to a list, so that each request calls
  /// `on_listed`.
  void use_lists() noexcept;

 private:
  friend deferred;

  void add_to_list(deferred& work) noexcept;
  void add_to_many(deferred& work) noexcept;
  void run_many();

  /// The only queued action, or `&many_` while the lists are in use, or null.
  deferred* sole_ = nullptr;
  /// The action that runs everything in the two lists.
  deferred many_{callback<>::to<&deferred_queue::run_many>(this)};
  intrusive_list<deferred> waiting_;  ///< `normal` actions for the next `run`.
  intrusive_list<deferred> running_;  ///< `first` actions, then the rest of this `run`.
  callback<> on_listed_;
};

inline void deferred::cancel() noexcept {
  if (due_in_ == nullptr) return;
  if (due_in_->sole_ == this) due_in_->sole_ = nullptr;
  due_in_ = nullptr;
  unlink();
}

}  // namespace adverb::detail
