#include "common/server.hpp"

#include <fmt/format.h>

#include <cstdio>

namespace sample {

adverb::task<void> server_process::run(std::string address,
                                       adverb::task<adverb::result<void>> serving) {
  adverb::set_log_hook([](const adverb::error& failure) { fmt::print(stderr, "{}\n", failure); });
  fmt::print("listening on {}\n", address);
  std::fflush(stdout);
  const auto race = co_await adverb::when_any(std::move(serving), signals_.next());
  std::get<0>(race.results).value();
}

}  // namespace sample
