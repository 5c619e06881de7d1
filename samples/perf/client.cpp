#include <fmt/format.h>
#include <unistd.h>

#include <charconv>
#include <cstdio>
#include <stdexcept>
#include <vector>

#include "common/command_line.hpp"
#include "common/output.hpp"
#include "perf/commands.hpp"
#include "perf/trial.hpp"

namespace perf {
namespace {

destination destination_of_trial(destination main, const std::string& told) {
  if (told.starts_with(refusal_prefix)) throw std::runtime_error{told};
  const auto own_listener = adverb::address::parse(told);
  if (!own_listener) {
    if (std::from_chars(told.data(), told.data() + told.size(), main.token).ec != std::errc{})
      throw std::runtime_error{main.address + " is no server of adverb-perf"};
  } else if (adverb::address::parse(main.address)->transport() == adverb::transport::shm) {
    main.address = "shm://" + own_listener->host();
  } else {
    // The server may listen on a wildcard address, so only its port is used.
    main.address =
        fmt::format("{}:{}", main.address.substr(0, main.address.rfind(':')), own_listener->port());
  }
  return main;
}

void print_result(const test& which, adverb::transport way, trial how, const meter& gauge,
                  bool json) {
  const double legs = which.halves_round_trips ? 2 : 1;
  const double rate = legs * static_cast<double>(gauge.operations()) /
                      std::chrono::duration<double>{gauge.took()}.count();
  constexpr std::string_view as_json =
      R"({{"test": "{}", "transport": "{}", "size": {}, "depth": {}, "ops_per_s": {}, "mib_per_s": {}, )"
      R"("p50_ns": {:.0f}, "p99_ns": {:.0f}, "p999_ns": {:.0f}}})";
  constexpr std::string_view as_row =
      "{:<13}{:<10}{:>10}{:>6}{:>13.0f}{:>11.1f}{:>11.0f}{:>11.0f}{:>11.0f}";
  fmt::print("{}\n", fmt::format(fmt::runtime(json ? as_json : as_row), which.name, to_string(way),
                                 how.size, how.depth, rate,
                                 rate * static_cast<double>(how.size) / (1U << 20U),
                                 gauge.percentile(0.5) / legs, gauge.percentile(0.99) / legs,
                                 gauge.percentile(0.999) / legs));
  sample::flush_output();
}

void show_progress(std::string_view text) {
  if (::isatty(STDERR_FILENO) == 1) fmt::print(stderr, "\r\033[K{}", text);
}

adverb::task<adverb::result<void>> run_trial(const destination& main, const test& which, trial how,
                                             const run_options& options) {
  const adverb::channel_options usual = main.channel_options();
  ADVERB_CO_TRY(adverb::channel control, co_await adverb::channel::connect(main.address, usual));
  const std::string request =
      fmt::format("{} {} {} {}", which.name, how.size, how.depth, which.memory);
  ADVERB_CO_TRY(co_await control.send(request));
  ADVERB_CO_TRY(const adverb::message told, co_await control.receive());
  const destination to = destination_of_trial(main, std::string{told.text()});

  const bool times_each = which.name.ends_with("_lat") || how.size >= 16U << 10U;
  const auto gauge = std::make_unique<meter>(options.time, times_each ? 1 : 256);
  auto running = which.run(to, how, *gauge);
  ADVERB_CO_TRY(const adverb::transport way, co_await running);
  show_progress("");
  print_result(which, way, how, *gauge, options.json);
  co_return {};
}

}  // namespace

adverb::task<adverb::result<void>> run(std::string address, run_options options) {
  const test& which = *find_test(options.test, options.memory.value_or(""));
  if (options.memory && *options.memory != which.memory) {
    std::vector usable{ordinary, registered, mapped};
    std::erase_if(usable, [&which](std::string_view each) {
      return find_test(which.name, each)->memory != each;
    });
    sample::refuse_argument("--memory", fmt::format("{} can use only {} memory", which.name,
                                                    fmt::join(usable, " or ")));
  }
  if (which.listen != nullptr && options.size == 0)
    sample::refuse_argument("--size", "a page must not be empty");
  const destination main{std::move(address), options.source, options.secret};
  const adverb::channel_options usual = main.channel_options();
  std::vector<adverb::channel> idle;
  while (options.idle != unset && idle.size() < options.idle) {
    ADVERB_CO_TRY(auto opened, co_await adverb::channel::connect(main.address, usual));
    idle.push_back(std::move(opened));
  }
  std::vector<std::uint64_t> sizes;
  for (std::uint64_t size = 1; options.size == unset && size <= 1U << 20U; size *= 4)
    sizes.push_back(size);
  if (sizes.empty()) sizes.push_back(options.size);

  if (!options.json) {
    fmt::print("{:<13}{:<10}{:>10}{:>6}{:>13}{:>11}{:>11}{:>11}{:>11}\n", "test", "transport",
               "size", "depth", "ops/s", "MiB/s", "p50 ns", "p99 ns", "p99.9 ns");
  }
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    show_progress(fmt::format("measuring {} bytes ({} of {})", sizes[i], i + 1, sizes.size()));
    const trial how{sizes[i], options.depth == unset || which.name.ends_with("_lat")
                                  ? which.usual_depth
                                  : options.depth};
    auto one = run_trial(main, which, how, options);
    ADVERB_CO_TRY(co_await one);
  }
  co_return {};
}

}  // namespace perf
