#include <fmt/format.h>

#include <random>
#include <stdexcept>
#include <vector>

#include "kv/client.hpp"
#include "kv/commands.hpp"

namespace kv {
namespace {

class benchmark {
 public:
  using lane = adverb::task<void> (benchmark::*)();

  benchmark(client connected, bench_options options)
      : store_(std::move(connected)), options_(options) {
    for (std::uint64_t i = 0; i < options.keys; ++i) keys_.push_back(fmt::format("bench:{}", i));
  }

  /// Each key once. A value starts with its key, as far as it fits.
  adverb::task<void> set_keys() {
    for (std::string value; done_ < keys_.size();) {
      const std::string& key = keys_[done_++];
      (value = key).resize(options_.size, '.');
      (co_await store_.set(key, value)).value();
    }
  }

  adverb::task<void> get_keys() {
    for (std::string value; running_; ++done_) {
      const std::string_view key = keys_[(std::uint64_t{random_()} * keys_.size()) >> 31U];
      const bool found = (co_await store_.get(key, value)).value();
      if (!found || value.size() != options_.size ||
          !value.starts_with(key.substr(0, value.size()))) {
        throw std::runtime_error{fmt::format("{} does not have the value that was set", key)};
      }
    }
  }

  adverb::task<void> measure(std::string_view name, lane work) {
    done_ = 0;
    running_ = true;
    std::vector<adverb::task<void>> lanes;
    while (lanes.size() < options_.depth) lanes.push_back((this->*work)());
    const adverb::time_point start = adverb::now();
    co_await adverb::when_any(adverb::when_all(std::move(lanes)), ring_the_bell());
    const std::chrono::duration<double> took = adverb::now() - start;
    fmt::print("{} {:>12.0f} per second\n", name, static_cast<double>(done_) / took.count());
  }

  [[nodiscard]] const client& store() const noexcept { return store_; }
  [[nodiscard]] std::uint64_t done() const noexcept { return done_; }

 private:
  adverb::task<void> ring_the_bell() {
    static_cast<void>(co_await adverb::sleep_for(options_.time));
    running_ = false;
    static_cast<void>(co_await adverb::sleep_for(adverb::duration::max()));
  }

  client store_;
  bench_options options_;
  std::vector<std::string> keys_;
  std::minstd_rand random_;
  std::uint64_t done_ = 0;
  bool running_ = false;
};

}  // namespace

adverb::task<void> bench(std::string address, bench_options options) {
  benchmark self{(co_await client::connect(address)).value(), options};
  fmt::print("{} keys with values of {} bytes, {} at a time, over {}\n", options.keys, options.size,
             options.depth, to_string(self.store().channel().transport()));
  co_await self.measure("SET", &benchmark::set_keys);
  co_await self.measure("GET", &benchmark::get_keys);
  const client::statistics& counted = self.store().counted();
  fmt::print("{:.2f} READs for each GET; {} retries; {} went by RPC\n",
             static_cast<double>(counted.reads) / static_cast<double>(self.done()), counted.retries,
             counted.fallbacks);
}

}  // namespace kv
