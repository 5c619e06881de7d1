#include "common/server.hpp"

#include <fmt/format.h>

#include <cstdio>
#include <new>

#include "common/output.hpp"

namespace sample {
namespace {

std::string report_of_this_reactor() {
  std::string report = fmt::format("{}\n", adverb::reactor_counters::current());
  for (const adverb::outstanding_operation& each : adverb::reactor::current().outstanding()) {
    report += fmt::format("  {}\n", each);
  }
  return report;
}

adverb::task<void> report(const adverb::reactor_group* cores) {
  std::fputs(fmt::format("main: {}", report_of_this_reactor()).c_str(), stderr);
  for (std::size_t i = 0; cores != nullptr && i < cores->size(); ++i) {
    const auto text = co_await adverb::run_on((*cores)[i], &report_of_this_reactor);
    std::fputs(fmt::format("core {}: {}", i, text.value_or("no answer\n")).c_str(), stderr);
  }
}

adverb::task<void> report_on(adverb::signal_set& signals, const adverb::reactor_group* cores) {
  while (const auto asked = co_await signals.next()) {
    try {
      co_await report(cores);
    } catch (const std::bad_alloc&) {
      log("out of memory: no report");
    }
  }
}

}  // namespace

adverb::task<void> server_process::run(std::string address,
                                       adverb::task<adverb::result<void>> serving,
                                       const adverb::reactor_group* cores) {
  announce("listening on " + address);
  // SIGUSR1 still works while the server drains, which is when a hang would show.
  const auto race =
      co_await adverb::when_any(adverb::when_any(std::move(serving), stop_signals_.next()),
                                report_on(report_signals_, cores));
  std::get<0>(std::get<0>(race.results).results).value();
}

}  // namespace sample
