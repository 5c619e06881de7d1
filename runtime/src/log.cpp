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

  std::mutex mutex;
  std::function<void(const error&)> hook;
};

}  // namespace

void set_log_hook(std::function<void(const error&)> hook) {
  log_sink& sink = log_sink::instance();
  const std::scoped_lock lock{sink.mutex};
  sink.hook = std::move(hook);
}

void detail::log(const error& failure) noexcept {
  log_sink& sink = log_sink::instance();
  const std::scoped_lock lock{sink.mutex};
  if (sink.hook) sink.hook(failure);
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
