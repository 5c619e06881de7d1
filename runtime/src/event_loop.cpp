#include "event_loop.hpp"

#include <algorithm>
#include <utility>

#include "inbox.hpp"

namespace adverb {
namespace {

constinit thread_local detail::event_loop* this_thread_loop = nullptr;

constexpr int turns_per_clock_reading = 16;
constexpr int turns_per_host_call = 4;

}  // namespace

time_point now() noexcept {
  return this_thread_loop != nullptr ? this_thread_loop->kernel().now()
                                     : std::chrono::steady_clock::now();
}

poller::~poller() {
  if (loop_ != nullptr) loop_->remove_poller(*this);
}

namespace detail {

void resident::move_in() noexcept { event_loop::current().add_resident(*this); }

void add_feeding_poller(poller& source) {
  event_loop::current().add_poller(source, event_loop::place::first);
}

event_loop::event_loop(reactor& owner, reactor_options options, std::unique_ptr<backend> kernel)
    : owner_(owner),
      kernel_(std::move(kernel)),
      policy_(options),
      inbox_(std::make_shared<inbox>(wakeup::create().value())) {
  this_thread_loop = this;
  inbox_->open();
  add_poller(*inbox_);
}

event_loop::~event_loop() {
  while (!residents_.empty()) residents_.pop_front().evict();
  for (poller* source : pollers_) source->loop_ = nullptr;
  this_thread_loop = nullptr;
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

void event_loop::enter() noexcept {
  expects(this_thread_loop == this, "a reactor is run by the thread that made it");
  expects(!std::exchange(running_, true), "a reactor must not be run from inside itself");
  scheduler_.notify_on_work(std::nullopt);
  disarm_pollers();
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
  worked |= kernel_->reap();
  // By index, as a poll may add or remove pollers.
  for (std::size_t i = 0; i < pollers_.size(); ++i) worked |= pollers_[i]->poll();
  if (!timers_.empty()) worked |= timers_.fire_due(kernel_->now());
  return worked;
}

void event_loop::wait() {
  const duration limit = policy_.next_spin();
  if (limit > duration::zero()) {
    if (spin_for(limit)) return policy_.found_work();
    policy_.found_nothing();
  }
  if (prepare_to_sleep()) kernel_->sleep(timers_.next_deadline());
  disarm_pollers();
}

bool event_loop::spin_for(duration limit) {
  const time_point deadline = deadline_after(limit);
  while (kernel_->now() < deadline) {
    for (int i = 0; i < turns_per_clock_reading; ++i) {
      if (turn()) return true;
    }
  }
  return false;
}

/// Arming promises a wake-up only for work that comes later, so one more turn must follow it.
/// Says whether that turn left nothing to do.
bool event_loop::prepare_to_sleep() {
  armed_ = true;
  pollers_changed_ = false;
  for (poller* source : pollers_) source->arm();
  return !turn() && !scheduler_.has_work() && !pollers_changed_;
}

void event_loop::disarm_pollers() noexcept {
  if (!std::exchange(armed_, false)) return;
  for (poller* source : pollers_) source->disarm();
}

int event_loop::host_fd() {
  expects(this_thread_loop == this, "a reactor is run by the thread that made it");
  if (!host_) host_.emplace(*kernel_);
  return host_->fd();
}

void event_loop::run_for_host() {
  static_cast<void>(host_fd());
  enter();
  host_->clear();
  int turns_left = turns_per_host_call;
  while (turns_left > 0 && turn()) --turns_left;
  if (turns_left == 0 || !prepare_to_sleep()) return leave();

  if (const auto deadline = timers_.next_deadline()) host_->signal_by(*deadline);
  scheduler_.notify_on_work(callback<>::to<&host_link::signal>(&*host_));
  running_ = false;
}

}  // namespace detail
}  // namespace adverb
