#include <adverb/runtime/blocking.hpp>
#include <adverb/runtime/event.hpp>
#include <adverb/runtime/internal/virtual_time.hpp>
#include <adverb/runtime/reactor.hpp>
#include <adverb/runtime/stop.hpp>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "quiet_thread.hpp"

namespace adverb::detail {
namespace {

struct blocking_job {
  std::function<void()> work;
  std::optional<mailbox> reply_to;
  std::exception_ptr exception;
  event finished;  ///< Touched only by the reactor.
};

class thread_pool {
 public:
  /// Never destroyed: the process must be able to exit while an abandoned job still blocks.
  static thread_pool& instance() {
    static auto* const pool = new thread_pool;
    return *pool;
  }

  void submit(std::shared_ptr<blocking_job> job) {
    const std::scoped_lock lock{mutex_};
    if (queue_.size() >= idle_ && threads_ < most_threads) start_thread();
    queue_.push_back(std::move(job));
    submitted_.notify_one();
  }

  /// Says whether the job was still waiting for a thread.
  bool withdraw(const std::shared_ptr<blocking_job>& job) {
    const std::scoped_lock lock{mutex_};
    return std::erase(queue_, job) > 0;
  }

 private:
  static constexpr std::size_t most_threads = 16;

  void start_thread() {
    start_quiet_thread<std::thread>(&thread_pool::serve, this).detach();
    ++threads_;
  }

  std::shared_ptr<blocking_job> next_job() {
    std::unique_lock lock{mutex_};
    ++idle_;
    submitted_.wait(lock, [this] { return !queue_.empty(); });
    --idle_;
    auto job = std::move(queue_.front());
    queue_.pop_front();
    return job;
  }

  [[noreturn]] void serve() {
    for (;;) {
      std::shared_ptr<blocking_job> job = next_job();
      try {
        job->work();
      } catch (...) {
        job->exception = std::current_exception();
      }
      if (!job->reply_to) continue;
      const mailbox reply_to = *job->reply_to;
      reply_to.post([job = std::move(job)] { job->finished.set(); });
    }
  }

  std::mutex mutex_;
  std::condition_variable submitted_;
  std::deque<std::shared_ptr<blocking_job>> queue_;
  std::size_t threads_ = 0;
  std::size_t idle_ = 0;
};

}  // namespace

void detach_to_pool(std::function<void()> job) {
  auto shared = std::make_shared<blocking_job>();
  shared->work = std::move(job);
  thread_pool::instance().submit(std::move(shared));
}

task<result<void>> run_on_pool(std::function<void()> job, running_job on_stop) {
  const error cancelled{errc::cancelled, "run blocking work"};
  const activity doing{"run blocking work"};
  co_await describe_as{doing};
  const bool stopped = co_await stop_requested();
  if (stopped) co_return cancelled;
  // Another thread's timing would differ from run to run.
  if (in_virtual_time()) {
    job();
    co_return {};
  }

  const std::shared_ptr<blocking_job> shared{
      new blocking_job{.work = std::move(job), .reply_to = reactor::current().mailbox()}};
  thread_pool::instance().submit(shared);
  result<void> finished = co_await shared->finished.wait();
  if (!finished) {
    if (thread_pool::instance().withdraw(shared) || on_stop == running_job::abandon) {
      co_return cancelled;
    }
    finished = co_await shield(duration::max(), shared->finished.wait());
  }
  if (shared->exception) std::rethrow_exception(shared->exception);
  co_return finished;
}

}  // namespace adverb::detail
