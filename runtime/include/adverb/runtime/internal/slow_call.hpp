#pragma once

#include <adverb/runtime/blocking.hpp>
#include <adverb/runtime/detail/callback.hpp>
#include <adverb/runtime/detail/deferred.hpp>
#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/runtime/task.hpp>

#include <functional>
#include <memory>
#include <new>
#include <optional>
#include <type_traits>

// Registering memory, and creating or destroying a device's objects, can take milliseconds. These
// calls keep that off the reactor. They have a pool of their own, so they never wait behind the
// program's blocking work, and the last reactor to go waits for them. Where no thread can be had,
// and in virtual time, the work is done on the calling thread instead.

namespace adverb::detail {

/// Stop: `cancelled` if the work has not begun, and otherwise as `on_stop` says.
task<result<void>> run_slow_work(std::function<void()> work, running_job on_stop);

/// Gives the `result` of `call()`. Stop: `cancelled` if it has not begun; otherwise it is awaited.
template <class Call>
task<std::invoke_result_t<Call&>> off_reactor(Call call) {
  std::optional<std::invoke_result_t<Call&>> outcome;
  auto running = run_slow_work([&] { outcome.emplace(call()); }, running_job::await);
  const result<void> ran = co_await running;
  if (!ran) co_return ran.error();
  co_return std::move(*outcome);
}

/// Drops a last reference off the reactor. Any other, or any outside a running reactor, goes at
/// once.
void dispose(std::shared_ptr<void> object) noexcept;

/// Each library whose objects are disposed of has a static one. It holds `dlclose` up until they
/// have gone, since their destructors are that library's code.
struct unload_guard : pinned {
  ~unload_guard();
};

/// A pointer to the same object, whose last copy disposes of it. For one that touches no memory of
/// the program's, so that nobody need wait for its end.
template <class Object>
std::shared_ptr<Object> destroyed_off_reactor(std::shared_ptr<Object> object) {
  Object* const plain = object.get();
  return {plain, [object = std::move(object)](Object*) mutable { dispose(std::move(object)); }};
}

/// Slow work for code that runs from callbacks, one piece at a time.
class slow_call : pinned {
 public:
  /// Work that frees something, and that waiters depend on, goes ahead of what is queued.
  enum class order : bool { normal, first };

  /// The reactor calls `on_done` after each piece. That may start the next, or destroy this.
  explicit slow_call(callback<> on_done, order when = order::normal) noexcept
      : on_done_(on_done), order_(when) {}
  ~slow_call() { finish(); }

  /// `work` must be copyable, and must not throw.
  template <class Work>
  void start(const Work& work) noexcept {
    expects(!running_, "slow work is done one piece at a time");
    running_ = true;
    try {
      if (submit(work)) return;
    } catch (const std::bad_alloc&) {
      job_.reset();
    }
    work();
    report_soon_.request();
  }

  /// From `start` until `on_done` is called.
  [[nodiscard]] bool running() const noexcept { return running_; }
  /// Blocks until the work is done, and does it here if no thread has begun. `on_done` is not
  /// called. In a child of `fork` the work is left undone.
  void finish() noexcept;
  /// The same without waiting, for work that owns all that it touches.
  void abandon() noexcept;
  /// Only keeps `on_done` from being called. Any thread may then finish or destroy this.
  void mute() noexcept;

 private:
  struct job;

  bool submit(std::function<void()> work);
  void report() noexcept;

  callback<> on_done_;
  order order_;
  std::shared_ptr<job> job_;
  bool running_ = false;
  deferred report_soon_{callback<>::to<&slow_call::report>(this)};
};

}  // namespace adverb::detail
