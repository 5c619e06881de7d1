#pragma once

#include <adverb/runtime/detail/expects.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/runtime/semaphore.hpp>
#include <adverb/runtime/task.hpp>

#include <memory>
#include <optional>

namespace adverb {

/// A mutex for the coroutines of one reactor, which may be held across `co_await`. Waiters acquire
/// it in order of arrival. It does not protect against other threads.
class mutex {
 public:
  /// Holds the mutex until the guard is destroyed or `unlock()` is called.
  class [[nodiscard]] guard {
   public:
    void unlock() noexcept { held_.reset(); }

   private:
    friend mutex;
    struct release {
      void operator()(semaphore* permit) const noexcept { permit->release(); }
    };

    explicit guard(semaphore& permit) noexcept : held_(&permit) {}

    std::unique_ptr<semaphore, release> held_;
  };

  mutex() = default;
  mutex(mutex&&) = delete;
  ~mutex() { detail::expects(permit_.available() == 1, "a locked mutex must not be destroyed"); }

  /// Waits until the mutex is free, and locks it.
  /// Errors: cancelled.
  task<result<guard>> lock() {
    const detail::activity doing{"lock"};
    co_await detail::describe_as{doing};
    const result<void> acquired = co_await permit_.acquire();
    if (!acquired) co_return acquired.error().with_operation("lock");
    co_return guard{permit_};
  }

  [[nodiscard]] std::optional<guard> try_lock() noexcept {
    if (!permit_.try_acquire()) return std::nullopt;
    return guard{permit_};
  }

 private:
  semaphore permit_{1};
};

}  // namespace adverb
