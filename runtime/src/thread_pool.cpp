#include "thread_pool.hpp"

#include <adverb/runtime/internal/never_destroyed.hpp>
#include <adverb/runtime/internal/shutdown_hook.hpp>

#include <dlfcn.h>

#include <utility>

#include "mail_queue.hpp"
#include "quiet_thread.hpp"

namespace adverb::detail {
namespace {

/// For a thread that is left running, which must not lose its code when a plug-in is unloaded.
void keep_this_code_loaded() noexcept {
  Dl_info library{};
  ::dladdr(reinterpret_cast<void*>(&keep_this_code_loaded), &library);
  ::dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

/// One reactor's share in the pool.
template <pool_kind Kind>
class pool_share {
 public:
  static thread_pool& of_this_reactor() {
    static thread_local never_destroyed<pool_share> share;
    return share->get();
  }

 private:
  thread_pool& get() {
    if (!pool_ || pool_->is_inherited()) {
      shared_state& all = shared();
      const std::scoped_lock lock{all.mutex};
      // An inherited one is never destroyed: its threads hold it.
      if (!all.pool || all.pool->is_inherited()) {
        all.pool = std::make_shared<thread_pool>(Kind);
        all.shares = 0;
      }
      ++all.shares;
      pool_ = all.pool;
      on_shutdown_.disable();
      on_shutdown_.enable();
    }
    return *pool_;
  }

  struct shared_state {
    fork_safe_mutex mutex;
    std::shared_ptr<thread_pool> pool;
    std::size_t shares = 0;
  };

  static shared_state& shared() noexcept {
    static never_destroyed<shared_state> state;
    return *state;
  }

  void give_up() noexcept {
    const std::shared_ptr<thread_pool> pool = std::move(pool_);
    if (pool->is_inherited()) return;
    {
      shared_state& all = shared();
      const std::scoped_lock lock{all.mutex};
      if (--all.shares > 0) return;
      all.pool.reset();
    }
    pool->shut_down();
  }

  std::shared_ptr<thread_pool> pool_;
  shutdown_hook on_shutdown_{callback<>::to<&pool_share::give_up>(this)};
};

}  // namespace

thread_pool& thread_pool::for_this_reactor(pool_kind kind) {
  return kind == pool_kind::blocking ? pool_share<pool_kind::blocking>::of_this_reactor()
                                     : pool_share<pool_kind::slow_calls>::of_this_reactor();
}

result<void> thread_pool::submit(std::shared_ptr<blocking_job> job) {
  const std::scoped_lock lock{mutex_};
  if (queue_.size() >= idle_ && workers_.size() < most_threads) {
    std::list<worker> added(1);
    result<std::thread> started = start_quiet_thread<std::thread>(
        &thread_pool::serve, shared_from_this(), std::ref(added.front()));
    if (started) {
      added.front().thread = std::move(*started);
      workers_.splice(workers_.end(), added);
      ++idle_;
    } else if (workers_.empty()) {
      return started.error();
    }
  }
  job->goes_first ? queue_.push_front(std::move(job)) : queue_.push_back(std::move(job));
  has_work_.notify_one();
  return {};
}

bool thread_pool::withdraw(const std::shared_ptr<blocking_job>& job) {
  const std::scoped_lock lock{mutex_};
  return std::erase(queue_, job) > 0;
}

void thread_pool::shut_down() noexcept {
  bool any_busy = false;
  {
    std::unique_lock lock{mutex_};
    shutting_down_ = true;
    has_work_.notify_all();
    none_idle_.wait(lock, [this] { return idle_ == 0; });
    for (worker& each : workers_) {
      if (each.ended || kind_ == pool_kind::slow_calls) continue;
      each.thread.detach();
      any_busy = true;
    }
  }
  for (worker& each : workers_) {
    if (each.thread.joinable()) each.thread.join();
  }
  if (any_busy) keep_this_code_loaded();
}

std::shared_ptr<blocking_job> thread_pool::next_job(worker& self) {
  std::unique_lock lock{mutex_};
  has_work_.wait(lock, [this] { return !queue_.empty() || shutting_down_; });
  if (--idle_ == 0) none_idle_.notify_all();
  self.ended = queue_.empty();
  if (self.ended) return nullptr;
  std::shared_ptr<blocking_job> job = std::move(queue_.front());
  queue_.pop_front();
  return job;
}

void thread_pool::serve(worker& self) {
  while (std::shared_ptr<blocking_job> job = next_job(self)) {
    std::optional<fork_delay> whole;
    if (kind_ == pool_kind::slow_calls) whole.emplace();
    try {
      job->work();
    } catch (...) {
      job->exception = std::current_exception();
    }
    const std::optional<mailbox> reply_to = job->reply_to;
    std::unique_ptr<mail_item> reply = std::move(job->reply);
    // Destroying one that nobody waits for can block, too.
    job.reset();
    whole.reset();
    {
      // Before the reply, so that a reactor which then ends finds this thread idle.
      const std::scoped_lock lock{mutex_};
      ++idle_;
    }
    if (reply_to) mail_queue::of(*reply_to).accept(reply);
  }
}

}  // namespace adverb::detail
