#pragma once

#include <adverb/runtime/clock.hpp>

#include <fmt/format.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <exception>
#include <system_error>
#include <utility>

namespace sample {

/// Flushes standard output. Throws `std::system_error` if any output could not be written.
inline void flush_output() {
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    throw std::system_error{errno, std::generic_category(), "write standard output"};
  }
}

/// Prints a line to standard error. Write errors are ignored, so that a server keeps running.
template <class... Args>
void log(fmt::format_string<Args...> format, Args&&... args) noexcept {
  try {
    fmt::memory_buffer line;
    fmt::format_to(fmt::appender{line}, format, std::forward<Args>(args)...);
    line.push_back('\n');
    std::fwrite(line.data(), 1, line.size(), stderr);
  } catch (const std::bad_alloc&) {
    std::fputs("out of memory\n", stderr);
  }
}

/// Logs the first occurrence of a condition, and logs it again only after a minute in which it did
/// not occur. Any thread may call it.
class log_once {
 public:
  template <class... Args>
  void operator()(fmt::format_string<Args...> format, Args&&... args) noexcept {
    const adverb::time_point now = adverb::now();
    if (quiet_until_.exchange(now + std::chrono::minutes{1}) <= now) {
      sample::log(format, std::forward<Args>(args)...);
    }
  }

 private:
  std::atomic<adverb::time_point> quiet_until_{adverb::time_point::min()};
};

/// Prints a line to standard output and flushes it. A write error is logged, not thrown.
inline void announce(std::string_view line) {
  static log_once log_failure;
  try {
    fmt::print("{}\n", line);
    flush_output();
  } catch (const std::system_error& failure) {
    log_failure("{}", failure.what());
    std::clearerr(stdout);
  }
}

}  // namespace sample
