#include <adverb/runtime/internal/never_destroyed.hpp>
#include <adverb/runtime/internal/slow_call.hpp>
#include <adverb/runtime/internal/virtual_time.hpp>
#include <adverb/runtime/reactor.hpp>

#include <atomic>
#include <mutex>
#include <utility>

#include "event_loop.hpp"
#include "thread_pool.hpp"

namespace adverb::detail {
namespace {

/// Says whether a thread will do it.
bool submit_slow_job(std::shared_ptr<blocking_job> job) {
  return event_loop::runs_on_this_thread() && !in_virtual_time() &&
         thread_pool::for_this_reactor(pool_kind::slow_calls).submit(std::move(job));
}

/// How many objects wait to be dropped, or are being dropped.
constinit std::atomic<std::uint32_t> open_disposals = 0;

class disposal : pinned {
 public:
  explicit disposal(std::shared_ptr<void> object) noexcept : object_(std::move(object)) {
    ++open_disposals;
  }

  ~disposal() {
    object_.reset();
    if (--open_disposals == 0) open_disposals.notify_all();
  }

 private:
  std::shared_ptr<void> object_;
};

/// A child of `fork` has no thread that would finish them.
struct disposals_forgotten_in_child {
  // NOLINTNEXTLINE(readability-convert-member-functions-to-static): a callback needs an object.
  void forget() noexcept { open_disposals = 0; }
  fork_hook on_fork{callback<>::to<&disposals_forgotten_in_child::forget>(this)};
};

}  // namespace

unload_guard::~unload_guard() {
  for (std::uint32_t open = open_disposals; open != 0; open = open_disposals) {
    open_disposals.wait(open);
  }
}

void dispose(std::shared_ptr<void> object) noexcept try {
  if (object.use_count() != 1 || !event_loop::runs_on_this_thread()) return;
  [[maybe_unused]] static never_destroyed<disposals_forgotten_in_child> after_fork;
  auto job = std::make_shared<blocking_job>();
  job->work = [held = std::make_shared<disposal>(std::move(object))] {};
  submit_slow_job(std::move(job));
} catch (const std::bad_alloc&) {
  // It has been dropped here instead.
  return;
}

struct slow_call::job {
  /// The first thread to come does the work, and a second waits for that.
  void run() noexcept {
    const std::scoped_lock lock{mutex};
    if (work) std::exchange(work, nullptr)();
  }

  std::mutex mutex;
  std::function<void()> work;
  slow_call* owner = nullptr;  ///< Only the reactor changes it.
  process_stamp process;
};

bool slow_call::submit(std::function<void()> work) {
  job_ = std::make_shared<job>();
  job_->work = std::move(work);
  job_->owner = this;
  auto queued = std::make_shared<blocking_job>();
  queued->work = [shared = job_] { shared->run(); };
  queued->goes_first = order_ == order::first;
  queued->reply_to = reactor::current().mailbox();
  queued->reply = make_mail([shared = job_] {
    if (shared->owner != nullptr) shared->owner->report();
  });
  if (submit_slow_job(std::move(queued))) return true;
  job_.reset();
  return false;
}

void slow_call::report() noexcept {
  abandon();
  const callback<> on_done = on_done_;
  on_done();
}

void slow_call::finish() noexcept {
  if (job_ && !job_->process.is_inherited()) job_->run();
  abandon();
}

void slow_call::abandon() noexcept {
  mute();
  job_.reset();
  running_ = false;
}

void slow_call::mute() noexcept {
  if (job_ && job_->owner != nullptr) job_->owner = nullptr;
  report_soon_.cancel();
}

}  // namespace adverb::detail
