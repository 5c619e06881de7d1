#pragma once

#include <adverb/runtime/detail/expects.hpp>
#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/detail/process_stamp.hpp>

#include <cstddef>
#include <utility>

namespace adverb::detail {

/// Reference-counted state that a handle shares with its operations, which may start after the
/// handle has been destroyed. All references are on one reactor's thread, so the count is not
/// atomic.
class counted : pinned {
 public:
  virtual ~counted() = default;
  virtual void on_handle_gone() noexcept {}
  [[nodiscard]] bool is_inherited() const noexcept { return process_.is_inherited(); }

  /// Manual counting, for an owner that keeps a raw pointer.
  void add_reference() noexcept { ++references_; }
  void drop_reference() noexcept {
    if (--references_ == 0) destroy();
  }

 private:
  [[gnu::cold, gnu::noinline]] void destroy() noexcept { delete this; }

  std::size_t references_ = 0;
  process_stamp process_;
};

/// A shared pointer to a `counted`. `State` must be a complete type only where the pointer is
/// created or dereferenced.
template <class State>
class counted_ptr {
 public:
  counted_ptr() noexcept = default;
  explicit counted_ptr(State* state) noexcept : state_(state) { state_->add_reference(); }
  counted_ptr(counted_ptr&& other) noexcept : state_(std::exchange(other.state_, nullptr)) {}

  counted_ptr(const counted_ptr& other) noexcept : state_(other.state_) {
    if (state_ != nullptr) state_->add_reference();
  }

  counted_ptr& operator=(counted_ptr other) noexcept {
    std::swap(state_, other.state_);
    return *this;
  }

  ~counted_ptr() {
    if (state_ != nullptr) state_->drop_reference();
  }

  State& operator*() const noexcept { return static_cast<State&>(*state_); }
  State* operator->() const noexcept { return static_cast<State*>(state_); }
  /// Returns the state as its base class `Base`, which works even if `State` is incomplete.
  template <class Base>
  [[nodiscard]] Base& as() const noexcept {
    return static_cast<Base&>(*state_);
  }
  bool operator==(const counted_ptr&) const = default;

 private:
  template <class>
  friend class handle;

  counted* state_ = nullptr;
};

/// The reference that a public object such as a `channel` holds to its state. Destroying the handle
/// calls the state's `on_handle_gone`.
template <class State>
class handle {
 public:
  explicit handle(counted_ptr<State> state) noexcept : state_(std::move(state)) {}
  handle(handle&&) noexcept = default;

  handle& operator=(handle&& other) noexcept {
    handle taken{std::move(other)};
    std::swap(state_, taken.state_);
    return *this;
  }

  ~handle() {
    counted* const state = state_.state_;
    if (state == nullptr) return;
    // A child of `fork` leaks inherited state on purpose. The thread that owned the state may not
    // exist in the child, and may have been in the middle of changing it.
    state->is_inherited() ? state->add_reference() : state->on_handle_gone();
  }

  [[nodiscard]] const counted_ptr<State>& share() const noexcept {
    expects(state_.state_ != nullptr, "a handle that was moved from must not be used");
    return state_;
  }

  State* operator->() const noexcept { return share().operator->(); }

 private:
  counted_ptr<State> state_;
};

template <class State, class... Args>
counted_ptr<State> make_counted(Args&&... args) {
  return counted_ptr<State>{new State(std::forward<Args>(args)...)};
}

}  // namespace adverb::detail
