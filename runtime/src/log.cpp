#include <adverb/runtime/internal/fork.hpp>
#include <adverb/runtime/internal/never_destroyed.hpp>
#include <adverb/runtime/internal/shortage_log.hpp>
#include <adverb/runtime/log.hpp>

#include <mutex>
#include <utility>

namespace adverb {
namespace {

struct log_sink {
  static log_sink& instance() {
    static detail::never_destroyed<log_sink> sink;
    return *sink;
  }

  detail::fork_safe_mutex mutex;
  std::function<void(const error&)> hook;
};

}  // namespace

void set_log_hook(std::function<void(const error&)> hook) {
  log_sink& sink = log_sink::instance();
  const std::scoped_lock lock{sink.mutex};
  sink.hook = std::move(hook);
}

void detail::log(const error& failure) noexcept {
  const fork_delay::pause in_the_program;
  log_sink& sink = log_sink::instance();
  const std::scoped_lock lock{sink.mutex};
  try {
    if (sink.hook) sink.hook(failure);
  } catch (const std::bad_alloc&) {
    // The hook may be hearing that memory has run out, and need some to say so.
    return;
  }
}

void detail::shortage_log::report(const error& failure) noexcept {
  if (failure == errc::out_of_resources) {
    const time_point seen = now();
    auto& quiet_until = quiet_until_[static_cast<std::size_t>(shortage::lacking_in(failure))];
    if (seen < quiet_until.exchange(seen + quiet_period)) return;
  }
  log(failure);
}

}  // namespace adverb
