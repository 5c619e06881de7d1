#include <adverb/runtime/internal/rare_state.hpp>

#include "event_loop.hpp"

#include <algorithm>
#include <utility>

#include "mail_queue.hpp"

namespace adverb {
namespace {

constinit thread_local detail::event_loop* this_thread_loop = nullptr;
constinit thread_local detail::virtual_time* this_thread_clock = nullptr;
constinit thread_local detail::event_loop* inherited_loop = nullptr;
constinit thread_local std::uint64_t reactors_made = 0;

constexpr int turns_per_host_call = 4;

}  // namespace

time_point now() noexcept {
  return this_thread_clock != nullptr ? this_thread_clock->now : std::chrono::steady_clock::now();
}

poller::~poller() {
  if (loop_ != nullptr) loop_->remove_poller(*this);
}

namespace detail {

constinit thread_local scheduler* scheduler::current_ = nullptr;
constinit thread_local stop_state never_stopped;

std::uint64_t serial_of_this_reactor() noexcept { return reactors_made; }

virtual_time* this_thread_virtual_time() noexcept { return this_thread_clock; }

void shutdown_hook::enable() noexcept { event_loop::current().add_shutdown_hook(*this); }

error shutdown_reason() noexcept {
  if (event_loop::current().is_inherited()) return inherited_error();
  return error{errc::closed}.with_cause("its reactor is gone");
}

void closing_hook::enable() noexcept {
  event_loop::current().add_closing_hook(*this, event_loop::place::last);
}

void closing_hook::enable_early() noexcept {
  event_loop::current().add_closing_hook(*this, event_loop::place::first);
}

void add_feeding_poller(poller& source) {
  event_loop::current().add_poller(source, event_loop::place::first);
}

event_loop::event_loop(reactor& owner, reactor_options options, virtual_time* clock)
    : owner_(&owner),
      clock_(clock),
      backend_(clock != nullptr ? chosen_backend{make_virtual_backend(*clock)}
                                : choose_backend(options.backend)),
      policy_(options),
      mail_(std::make_shared<mail_queue>(wakeup::create().value())) {
  expects(this_thread_loop == inherited_loop, "a thread has one reactor at a time");
  make_current(this);
  ++reactors_made;
  try {
    mail_->open();
  } catch (...) {
    make_current(inherited_loop);
    throw;
  }
}

event_loop::~event_loop() {
  run_shutdown_hooks();
  forget_work();
  host_.reset();
  frames_.reset();
  make_current(inherited_loop);
}

void event_loop::make_current(event_loop* loop) noexcept {
  this_thread_loop = loop;
  this_thread_clock = loop != nullptr ? loop->clock_ : nullptr;
  scheduler::make_current(loop != nullptr ? &loop->scheduler_ : nullptr);
}

void event_loop::add_closing_hook(closing_hook& hook, place where) noexcept {
  hook.disable();
  (where == place::first ? to_close_first_ : to_close_last_).push_back(hook);
}

bool event_loop::close_connections() noexcept {
  if (tasks_.empty()) to_close_first_.take_all_of(to_close_last_);
  while (!to_close_first_.empty()) {
    closing_hook& hook = to_close_first_.pop_front();
    closing_.push_back(hook);
    hook.run();
  }
  return closing_.empty();
}

void event_loop::run_shutdown_hooks() noexcept {
  while (!shutdown_hooks_.empty()) shutdown_hooks_.pop_front().run();
}

void event_loop::forget_work() noexcept {
  while (pollers_ != nullptr) {
    pollers_->loop_ = nullptr;
    remove_poller(*pollers_);
  }
  timers_.clear();
  try {
    abandon_waits(tasks_);
  } catch (const std::bad_alloc&) {
    // The waits that were not abandoned resume only if this process wakes them.
    note_rare_state("no memory to abandon waits");
  }
  scheduler_.forget_coroutines();
}

void event_loop::on_fork_in_child() noexcept {
  event_loop* const loop = inherited_loop = this_thread_loop;
  if (loop == nullptr) return;
  loop->clock_ = this_thread_clock = nullptr;
  loop->kernel_ = &inherited_backend();
  loop->scheduler_.notify_on_work(std::nullopt);
  loop->run_shutdown_hooks();
  loop->host_.reset();
  loop->frames_.reset();
  loop->scheduler_.run_deferred();
  loop->forget_work();
}

void event_loop::refuse_to_wait() {
  forget_work();
  running_ = false;
  throw exception{inherited_error("run a reactor")};
}

event_loop& event_loop::current() noexcept {
  expects(this_thread_loop != nullptr, "this call needs a reactor on its thread");
  return *this_thread_loop;
}

bool event_loop::runs_on_this_thread() noexcept {
  return this_thread_loop != nullptr && this_thread_loop->running_ &&
         !this_thread_loop->is_inherited();
}

void event_loop::add_poller(poller& source, place where) {
  expects(source.loop_ == nullptr, "a poller is added once");
  poller** link = &pollers_;
  while (where == place::last && *link != nullptr) link = &(*link)->next_in_loop_;
  source.next_in_loop_ = std::exchange(*link, &source);
  source.loop_ = this;
  on_pollers_changed();
  scheduler_.notify_host();
}

void event_loop::remove_poller(poller& source) noexcept {
  poller** link = &pollers_;
  while (*link != &source) link = &(*link)->next_in_loop_;
  *link = source.next_in_loop_;
  if (next_to_poll_ == &source) next_to_poll_ = source.next_in_loop_;
  on_pollers_changed();
}

void event_loop::on_pollers_changed() noexcept {
  pollers_changed_ = true;
  scheduler_.end_quick_turns();
}

backend_info event_loop::describe_backend() const {
  backend_info info = kernel().describe();
  info.passed_over = backend_.passed_over;
  return info;
}

void event_loop::add_timer(timer& item, time_point deadline) noexcept {
  timers_.add(item, deadline);
  effort_until_clock_ = std::min(effort_until_clock_, effort_per_clock_reading);
  if (is_near(deadline)) {
    scheduler_.quick_turns_left =
        std::min(scheduler_.quick_turns_left, quick_turns_before_a_near_timer);
  }
}

bool event_loop::is_near(time_point deadline) const noexcept {
  return deadline < scheduler_.recent_time + std::chrono::milliseconds{100};
}

void event_loop::check_runnable() const {
  if (is_inherited() && (running_ || this_thread_loop != this)) {
    throw exception{inherited_error("run a reactor")};
  }
}

void event_loop::enter() noexcept {
  expects(this_thread_loop == this, "a reactor is run by the thread that made it");
  expects(!std::exchange(running_, true), "a reactor must not be run from inside itself");
  scheduler_.notify_on_work(std::nullopt);
  disarm_pollers();
  scheduler_.recent_time = now();
  effort_until_clock_ = 0;
  pollers_had_work_ = false;
}

void event_loop::leave() noexcept {
  // The caller may block after this returns, and a peer may be waiting for a deferred send.
  scheduler_.run_deferred();
  running_ = false;
  if (host_) host_->signal();
}

bool event_loop::turn() {
  const bool worked = scheduler_.has_work();
  if (worked) {
    scheduler_.make_yielded_ready();
    scheduler_.run_coroutines();
    scheduler_.run_deferred();
  }
  return look_everywhere(worked);
}

void event_loop::take_quick_turns() {
  const std::optional<time_point> deadline = timers_.next_deadline();
  scheduler_.quick_turns_left =
      deadline && is_near(*deadline) ? quick_turns_before_a_near_timer : quick_turns_per_full_turn;
  // Adding or removing a poller ends the quick iterations, so `first` is never polled after it has
  // been destroyed.
  if (poller* const first = pollers_; first != nullptr && first->next_in_loop_ == nullptr) {
    return take_quick_turns([first] { return first->poll(); });
  }
  take_quick_turns([this] { return poll_all(); });
}

template <class Poll>
void event_loop::take_quick_turns(Poll poll) {
  do {
    scheduler_.run_coroutines();
    scheduler_.run_deferred();
    if (--scheduler_.quick_turns_left == 0) [[unlikely]] {
      // The last quick iteration ends like a full one.
      count_quick_turns();
      look_everywhere(true);
      return;
    }
  } while (poll());
  count_quick_turns();
  pollers_had_work_ = false;
}

[[gnu::noinline]] void event_loop::count_quick_turns() noexcept {
  effort_until_clock_ -=
      (quick_turns_per_full_turn - scheduler_.quick_turns_left) * effort_of_a_working_turn;
}

bool event_loop::look_everywhere(bool worked) {
  // File descriptors come first because they produce work for the pollers: the built-in device
  // turns the data from its sockets into CQEs.
  worked |= kernel().reap();
  worked |= mail_->poll();
  pollers_had_work_ = poll_all();
  worked |= pollers_had_work_;
  effort_until_clock_ -= worked ? effort_of_a_working_turn : 1;
  return effort_until_clock_ > 0 ? worked : read_clock() || worked;
}

[[gnu::noinline]] bool event_loop::read_clock() {
  effort_until_clock_ = timers_.empty() ? 8 * effort_per_clock_reading : effort_per_clock_reading;
  scheduler_.recent_time = now();
  return timers_.fire_due(scheduler_.recent_time);
}

void event_loop::wait() {
  if (is_inherited()) refuse_to_wait();
  const duration limit = policy_.next_spin();
  if (limit > duration::zero()) {
    if (spin_for(limit)) return policy_.found_work();
    policy_.found_nothing();
  }
  if (prepare_to_sleep()) {
    ++sleeps_;
    kernel().sleep(timers_.next_deadline());
    read_clock();
  }
  disarm_pollers();
}

bool event_loop::spin_for(duration limit) {
  const time_point deadline = deadline_after(limit);
  while (scheduler_.recent_time < deadline) {
    if (turn()) return true;
  }
  return false;
}

/// Arms the mailbox and the pollers. Arming guarantees a wake-up only for work that arrives later,
/// so one more iteration must follow. Returns true if that iteration left nothing to do.
bool event_loop::prepare_to_sleep() {
  armed_ = true;
  effort_until_clock_ = 0;
  pollers_changed_ = false;
  mail_->arm();
  for (poller* source = pollers_; source != nullptr; source = source->next_in_loop_) source->arm();
  return !turn() && !scheduler_.has_work() && !pollers_changed_;
}

void event_loop::disarm_pollers() noexcept {
  if (!std::exchange(armed_, false)) return;
  mail_->disarm();
  for (poller* source = pollers_; source != nullptr; source = source->next_in_loop_)
    source->disarm();
}

int event_loop::host_fd() {
  if (is_inherited()) throw exception{inherited_error("run a reactor")};
  expects(this_thread_loop == this, "a reactor is run by the thread that made it");
  if (!host_) host_.emplace(kernel());
  return host_->fd();
}

void event_loop::run_for_host() {
  static_cast<void>(host_fd());
  enter();
  host_->clear();
  int turns_left = turns_per_host_call;
  while (turns_left > 0 && turn()) --turns_left;
  if (turns_left == 0 || !prepare_to_sleep() || is_inherited()) return leave();

  ++sleeps_;
  if (const auto deadline = timers_.next_deadline()) host_->signal_by(*deadline);
  scheduler_.notify_on_work(callback<>::to<&host_link::signal>(&*host_));
  running_ = false;
}

}  // namespace detail
}  // namespace adverb
