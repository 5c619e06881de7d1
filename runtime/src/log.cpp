#include <adverb/runtime/internal/never_destroyed.hpp>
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

}  // namespace adverb
