#pragma once

#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/internal/fork.hpp>
#include <adverb/runtime/mailbox.hpp>

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

namespace adverb::detail {

struct blocking_job {
  std::function<void()> work;
  std::exception_ptr exception;
  bool goes_first = false;
  /// If anybody waits. The mail item is made beforehand, so that the reply can't run out of memory.
  std::optional<mailbox> reply_to;
  std::unique_ptr<mail_item> reply;
};

enum class pool_kind : std::uint8_t {
  blocking,    ///< The program's work and name lookups, which may never end.
  slow_calls,  ///< The library's calls to devices, which do.
};

/// The threads for one kind of work. All reactors share one pool of each kind, which ends with the
/// last of them that has used it, so that a plug-in leaves no thread behind.
class thread_pool : public std::enable_shared_from_this<thread_pool>, pinned {
 public:
  /// It lasts at least as long as this thread's reactor.
  static thread_pool& for_this_reactor(pool_kind kind = pool_kind::blocking);

  explicit thread_pool(pool_kind kind) : kind_(kind) {}

  /// Fails only if the pool has no thread, and can start none.
  result<void> submit(std::shared_ptr<blocking_job> job);
  /// Says whether the job was still waiting for a thread.
  bool withdraw(const std::shared_ptr<blocking_job>& job);

  /// Joins the threads. Those that are busy with blocking work end by themselves instead, once no
  /// job is left, because a process must be able to exit while an abandoned job still blocks.
  void shut_down() noexcept;
  /// A child of `fork` has the pool, but none of its threads.
  [[nodiscard]] bool is_inherited() const noexcept { return process_.is_inherited(); }

 private:
  static constexpr std::size_t most_threads = 16;

  struct worker {
    std::thread thread;
    bool ended = false;
  };

  void serve(worker& self);
  /// Null when the thread is to end.
  std::shared_ptr<blocking_job> next_job(worker& self);

  pool_kind kind_;
  process_stamp process_;
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable none_idle_;
  std::deque<std::shared_ptr<blocking_job>> queue_;
  std::list<worker> workers_;
  std::size_t idle_ = 0;
  bool shutting_down_ = false;
};

}  // namespace adverb::detail
