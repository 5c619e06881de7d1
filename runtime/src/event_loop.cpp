#include "event_loop.hpp"

#include <algorithm>
#include <utility>

#include "mail_queue.hpp"

namespace adverb {
namespace {

constinit thread_local detail::event_loop* this_thread_loop = nullptr;
constinit thread_local const detail::virtual_time* this_thread_clock = nullptr;

// Reading the clock costs as much as an idle turn, so timers are looked at only after so much
// effort.
constexpr int effort_per_clock_reading = 32;
constexpr int effort_of_a_working_turn = 8;
/// While pollers keep finding work, descriptors and mail are looked at only this often.
constexpr unsigned busy_turns_per_reap = 8;
constexpr int turns_per_host_call = 4;

}  // namespace

time_point now() noexcept {
  return this_thread_clock != nullptr ? this_thread_clock->now : std::chrono::steady_clock::now();
}

poller::~poller() {
  if (loop_ != nullptr) loop_->remove_poller(*this);
}

namespace detail {

bool in_virtual_time() noexcept { return this_thread_clock != nullptr; }

void shutdown_hook::enable() noexcept { event_loop::current().add_shutdown_hook(*this); }

void add_feeding_poller(poller& source) {
  event_loop::current().add_poller(source, event_loop::place::first);
}

event_loop::event_loop(reactor& owner, reactor_options options, virtual_time* clock)
    : owner_(owner),
      backend_(clock != nullptr ? chosen_backend{make_virtual_backend(*clock)}
                                : choose_backend(options.backend)),
      policy_(options),
      mail_(std::make_shared<mail_queue>(wakeup::create().value())) {
  this_thread_loop = this;
  this_thread_clock = clock;
  mail_->open();
}

event_loop::~event_loop() {
  while (!shutdown_hooks_.empty()) shutdown_hooks_.pop_front().run();
  for (poller* source : pollers_) source->loop_ = nullptr;
  this_thread_loop = nullptr;
  this_thread_clock = nullptr;
}

event_loop& event_loop::current() noexcept {
  expects(this_thread_loop != nullptr, "this call needs a reactor on its thread");
  return *this_thread_loop;
}

void event_loop::add_poller(poller& source, place where) {
  expects(source.loop_ == nullptr, "a poller is added once");
  pollers_.insert(where == place::first ? pollers_.begin() : pollers_.end(), &source);
  source.loop_ = this;
  pollers_changed_ = true;
  scheduler_.notify_host();
}

void event_loop::remove_poller(poller& source) noexcept {
  std::erase(pollers_, &source);
  pollers_changed_ = true;
}

backend_info event_loop::describe_backend() const {
  backend_info info = kernel().describe();
  info.passed_over = backend_.passed_over;
  return info;
}

void event_loop::add_timer(timer& item, time_point deadline) {
  timers_.add(item, deadline);
  effort_until_clock_ = std::min(effort_until_clock_, effort_per_clock_reading);
}

void event_loop::enter() noexcept {
  expects(this_thread_loop == this, "a reactor is run by the thread that made it");
  expects(!std::exchange(running_, true), "a reactor must not be run from inside itself");
  scheduler_.notify_on_work(std::nullopt);
  disarm_pollers();
  scheduler_.recent_time = now();
  effort_until_clock_ = 0;
}

void event_loop::leave() noexcept {
  // The caller may block next, and a peer may be waiting for what was deferred.
  scheduler_.run_deferred();
  running_ = false;
  if (host_) host_->signal();
}

bool event_loop::turn() {
  bool worked = scheduler_.has_work();
  if (worked) {
    scheduler_.run_coroutines();
    scheduler_.run_deferred();
  }
  // Descriptors come first because they feed pollers: the built-in device turns what its sockets
  // bring into completions.
  if (busy_turns_ % busy_turns_per_reap == 0 || scheduler_.has_yielded()) {
    worked |= kernel().reap();
    worked |= mail_->poll();
  }
  bool found = false;
  // By index, as a poll may add or remove pollers.
  for (std::size_t i = 0; i < pollers_.size(); ++i) found |= pollers_[i]->poll();
  // A turn that has not looked at everything can't say that there is nothing to do.
  worked |= found || busy_turns_ != 0;
  busy_turns_ = found ? busy_turns_ + 1 : 0;
  effort_until_clock_ -= worked ? effort_of_a_working_turn : 1;
  return effort_until_clock_ > 0 ? worked : read_clock() || worked;
}

[[gnu::noinline]] bool event_loop::read_clock() {
  effort_until_clock_ = timers_.empty() ? 8 * effort_per_clock_reading : effort_per_clock_reading;
  scheduler_.recent_time = now();
  return timers_.fire_due(scheduler_.recent_time);
}

void event_loop::wait() {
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

/// Arming promises a wake-up only for work that comes later, so one more turn must follow it.
/// Says whether that turn left nothing to do.
bool event_loop::prepare_to_sleep() {
  armed_ = true;
  effort_until_clock_ = 0;
  pollers_changed_ = false;
  mail_->arm();
  for (poller* source : pollers_) source->arm();
  return !turn() && !scheduler_.has_work() && !pollers_changed_;
}

void event_loop::disarm_pollers() noexcept {
  if (!std::exchange(armed_, false)) return;
  mail_->disarm();
  for (poller* source : pollers_) source->disarm();
}

int event_loop::host_fd() {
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
  if (turns_left == 0 || !prepare_to_sleep()) return leave();

  ++sleeps_;
  if (const auto deadline = timers_.next_deadline()) host_->signal_by(*deadline);
  scheduler_.notify_on_work(callback<>::to<&host_link::signal>(&*host_));
  running_ = false;
}

}  // namespace detail
}  // namespace adverb
