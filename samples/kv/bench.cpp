#include <fmt/format.h>

#include <charconv>
#include <random>
#include <stdexcept>
#include <vector>

#include "kv/client.hpp"
#include "kv/commands.hpp"

namespace kv {
namespace {

using key_room = std::array<char, 32>;

std::string_view key_of(std::uint64_t number, key_room& room) noexcept {
  char* const digits = std::ranges::copy(std::string_view{"bench:"}, room.data()).out;
  return {room.data(), std::to_chars(digits, std::to_address(room.end()), number).ptr};
}

class benchmark {
 public:
  /// A lane throws on failure, so that `when_all` cancels the other lanes.
  using lane = adverb::task<void> (benchmark::*)();

  benchmark(client connected, bench_options options)
      : store_(std::move(connected)), options_(options) {}

  /// Sets each key once. A value starts with as much of its key as fits.
  adverb::task<void> set_keys() {
    key_room room;
    for (std::string value; done_ < options_.keys;) {
      const std::string_view key = key_of(done_++, room);
      (value = key).resize(options_.size, '.');
      (co_await store_.set(key, value)).value();
    }
  }

  adverb::task<void> get_keys() {
    key_room room;
    for (std::string value; running_; ++done_) {
      const std::string_view key = key_of((std::uint64_t{random_()} * options_.keys) >> 31U, room);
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
  std::minstd_rand random_;
  std::uint64_t done_ = 0;
  bool running_ = false;
};

}  // namespace

adverb::task<adverb::result<void>> bench(std::string address, bench_options options) {
  ADVERB_CO_TRY(client connected, co_await client::connect(address, options.channel));
  benchmark self{std::move(connected), options};
  fmt::print("{} keys with values of {} bytes, {} at a time, over {}\n", options.keys, options.size,
             options.depth, to_string(self.store().channel().transport()));
  co_await self.measure("SET", &benchmark::set_keys);
  co_await self.measure("GET", &benchmark::get_keys);
  const client::statistics& counted = self.store().counted();
  fmt::print("{:.2f} READs for each GET; {} retries; {} went by RPC\n",
             static_cast<double>(counted.reads) / static_cast<double>(self.done()), counted.retries,
             counted.fallbacks);
  co_return {};
}

}  // namespace kv
