#include "common/server.hpp"

#include <fmt/format.h>

#include <cstdio>

namespace sample {
namespace {

std::string report_of_this_reactor() {
  std::string report = fmt::format("{}\n", adverb::reactor_counters::current());
  for (const adverb::outstanding_operation& each : adverb::reactor::current().outstanding()) {
    report += fmt::format("  {}\n", each);
  }
  return report;
}

adverb::task<void> report_on(adverb::signal_set& signals, const adverb::reactor_group* cores) {
  while (const auto asked = co_await signals.next()) {
    fmt::print(stderr, "main: {}", report_of_this_reactor());
    for (std::size_t i = 0; cores != nullptr && i < cores->size(); ++i) {
      const auto report = co_await adverb::run_on((*cores)[i], &report_of_this_reactor);
      fmt::print(stderr, "core {}: {}", i, report.value_or("no answer\n"));
    }
  }
}

}  // namespace

adverb::task<void> server_process::run(std::string address,
                                       adverb::task<adverb::result<void>> serving,
                                       const adverb::reactor_group* cores) {
  adverb::set_log_hook([](const adverb::error& failure) { fmt::print(stderr, "{}\n", failure); });
  fmt::print("listening on {}\n", address);
  std::fflush(stdout);
  // Reports go on while the server drains, which is when a hang would show.
  const auto race =
      co_await adverb::when_any(adverb::when_any(std::move(serving), stop_signals_.next()),
                                report_on(report_signals_, cores));
  std::get<0>(std::get<0>(race.results).results).value();
}

}  // namespace sample
