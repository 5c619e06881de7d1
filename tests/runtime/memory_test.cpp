#include <adverb/runtime/detail/frame_pool.hpp>

#include <cstring>
#include <limits>
#include <memory>
#include <new>
#include <thread>

#include "support/test.hpp"

namespace adverb {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t one_mib = std::size_t{1} << 20U;

/// Memory as a message has it, with every page touched.
class block : detail::pinned {
 public:
  explicit block(std::size_t bytes)
      : start_(detail::pooled_frame::operator new(bytes)), bytes_(bytes) {
    std::memset(start_, 1, bytes);
  }
  ~block() { detail::pooled_frame::operator delete(start_, bytes_); }

  [[nodiscard]] const void* start() const noexcept { return start_; }

 private:
  void* start_;
  std::size_t bytes_;
};

void use_at_once(std::size_t count, std::size_t bytes) {
  std::vector<std::unique_ptr<block>> blocks;
  while (blocks.size() < count) blocks.push_back(std::make_unique<block>(bytes));
}

std::size_t resident() { return test::memory_status("VmRSS"); }

TEST_CASE("large blocks are reused without page faults, the most recently freed first") {
  if (!test::memory_is_measurable) return test::skip("a sanitizer has memory of its own");
  test::run([]() -> task<> {
    use_at_once(32, one_mib + 24);
    const std::size_t before = test::page_faults();
    for (int round = 0; round < 4; ++round) use_at_once(32, one_mib + 8);
    CHECK(test::page_faults() - before < 128);
    for (std::size_t bytes = 8000; bytes < 8 * one_mib; bytes += bytes / 5) {
      use_at_once(2, bytes);
      const void* const freed_last = block{bytes}.start();
      CHECK(block{bytes}.start() == freed_last);
    }
    co_return;
  });
}

TEST_CASE("what a burst leaves behind is given back, and then the reactor sleeps undisturbed") {
  if (!test::memory_is_measurable) return test::skip("a sanitizer has memory of its own");
  test::run([]() -> task<> {
    const std::size_t before = resident();
    for (const std::size_t bytes : {std::size_t{100'000}, one_mib, 9 * one_mib}) {
      use_at_once(20 * one_mib / bytes, bytes);
    }
    // This keeps the heap from shrinking at its top.
    const block survivor{5000};
    for (int i = 0; i < 200 && resident() > before + (4 * one_mib); ++i) {
      (co_await sleep_for(100ms)).value();
    }
    CHECK(resident() <= before + (4 * one_mib));
    (co_await sleep_for(100ms)).value();
    const std::uint64_t sleeps = detail::sleeps_of_this_reactor();
    (co_await sleep_for(1600ms)).value();
    CHECK(detail::sleeps_of_this_reactor() - sleeps <= 2);
  });
}

TEST_CASE("the cache of large blocks is bounded, and goes with its reactor") {
  if (!test::memory_is_measurable) return test::skip("a sanitizer has memory of its own");
  const std::size_t before = test::memory_status("VmSize");
  test::run([&]() -> task<> {
    // No two share a size class, and the reactor gets no turn in between.
    constexpr std::size_t largest = 400 * one_mib;
    for (std::size_t bytes = 10 * one_mib; bytes < largest; bytes += bytes / 6) {
      detail::pooled_frame::operator delete(detail::pooled_frame::operator new(bytes), bytes);
    }
    CHECK(test::memory_status("VmSize") < before + (270 * one_mib) + largest);
    co_return;
  });
  CHECK(test::memory_status("VmSize") < before + (8 * one_mib));
}

TEST_CASE("a block may be freed on a thread without a reactor, or after its own has gone") {
  for (const std::size_t bytes : {std::size_t{100}, std::size_t{20'000}, one_mib, 3 * one_mib}) {
    const auto make = [&]() -> task<std::unique_ptr<block>> {
      co_return std::make_unique<block>(bytes);
    };
    std::unique_ptr<block> survivor = test::run(make);
    CHECK(*static_cast<const char*>(survivor->start()) == 1);
    survivor = std::make_unique<block>(bytes);
    test::run([&]() -> task<> {
      survivor = co_await make();
      std::jthread{[&] { survivor.reset(); }}.join();
    });
  }
}

TEST_CASE("a block that can't be had throws bad_alloc") {
  if (!test::memory_is_measurable) return test::skip("a sanitizer aborts instead");
  test::run([]() -> task<> {
    for (const std::size_t bytes : {one_mib << 40U, std::numeric_limits<std::size_t>::max()}) {
      CHECK_THROWS_AS(static_cast<void>(detail::pooled_frame::operator new(bytes)), std::bad_alloc);
    }
    co_return;
  });
}

}  // namespace
}  // namespace adverb
