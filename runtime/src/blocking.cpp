#include <adverb/runtime/blocking.hpp>
#include <adverb/runtime/event.hpp>
#include <adverb/runtime/internal/slow_call.hpp>
#include <adverb/runtime/internal/virtual_time.hpp>
#include <adverb/runtime/reactor.hpp>
#include <adverb/runtime/stop.hpp>

#include <memory>

#include "thread_pool.hpp"

namespace adverb::detail {
namespace {

task<result<void>> await_job(pool_kind kind, std::function<void()> job, running_job on_stop) {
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

  const auto done = std::make_shared<event>();
  const auto shared = std::make_shared<blocking_job>();
  shared->work = std::move(job);
  shared->reply_to = reactor::current().mailbox();
  shared->reply = make_mail([done] { done->set(); });
  thread_pool& pool = thread_pool::for_this_reactor(kind);
  if (const result<void> queued = pool.submit(shared); !queued) {
    if (kind == pool_kind::blocking) co_return queued;
    shared->work();
    co_return {};
  }
  result<void> finished = co_await done->wait();
  if (!finished) {
    if (pool.withdraw(shared) || on_stop == running_job::abandon) {
      co_return cancelled;
    }
    promise_base* const self = co_await this_promise{};
    const stop_boundary unstoppable{*self, duration::max()};
    finished = co_await done->wait();
  }
  if (shared->exception) std::rethrow_exception(shared->exception);
  co_return finished;
}

}  // namespace

result<void> detach_to_pool(std::function<void()> job) {
  auto shared = std::make_shared<blocking_job>();
  shared->work = std::move(job);
  return thread_pool::for_this_reactor().submit(std::move(shared));
}

task<result<void>> run_on_pool(std::function<void()> job, running_job on_stop) {
  return await_job(pool_kind::blocking, std::move(job), on_stop);
}

task<result<void>> run_slow_work(std::function<void()> work, running_job on_stop) {
  return await_job(pool_kind::slow_calls, std::move(work), on_stop);
}

}  // namespace adverb::detail
