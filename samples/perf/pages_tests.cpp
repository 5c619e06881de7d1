// READs of scattered pages through the transfer engine. A transfer copies pages from random
// positions in the server's pool to random positions in the client's.

#include <algorithm>
#include <array>
#include <numeric>
#include <random>
#include <stdexcept>
#include <vector>

#include "common/payload.hpp"
#include "perf/trial.hpp"

namespace perf {
namespace {

using adverb::access;
using adverb::result;
using adverb::task;

constexpr std::uint64_t most_pages_per_transfer = 256;

std::uint64_t pages_in_pool(trial how) {
  if (how.size == 0) throw std::runtime_error{"a page must not be empty"};
  return std::clamp<std::uint64_t>(pool_bytes / how.size, 1, 65'536);
}

template <bool IsMapped>
task<result<void>> expose_pages(std::string at, adverb::channel& control, trial how,
                                std::optional<adverb::shared_secret> secret) {
  ADVERB_CO_TRY(const auto domain, adverb::protection_domain::create());
  const adverb::rail_options options{.channel = {.secret = secret}};
  ADVERB_CO_TRY(auto engine, co_await adverb::transfer_engine::listen(domain, at, options));
  const std::uint64_t pages = pages_in_pool(how);
  std::optional<adverb::region> own;
  if (!IsMapped) {
    ADVERB_CO_TRY(own, domain.allocate(pages * how.size, access::remote_read));
  }
  ADVERB_CO_TRY(const adverb::segment pool,
                own ? engine.expose("pool", *own, access::remote_read)
                    : engine.expose_mapped("pool", pages * how.size, access::remote_read));
  for (std::uint64_t i = 0; i < pages; ++i) {
    sample::fill_pattern(pool.memory().bytes().subspan(i * how.size, how.size), i);
  }
  ADVERB_CO_TRY(co_await control.send(engine.local_addresses().front()));
  static_cast<void>(co_await control.wait_closed());
  co_return {};
}

std::vector<std::uint32_t> shuffled(std::uint64_t count, unsigned seed) {
  std::vector<std::uint32_t> indices(count);
  std::iota(indices.begin(), indices.end(), 0U);
  std::ranges::shuffle(indices, std::mt19937{seed});
  return indices;
}

task<result<adverb::transport>> read_pages(const destination& to, trial how, meter& gauge,
                                           bool is_mapped) {
  ADVERB_CO_TRY(const auto domain, adverb::protection_domain::create());
  const adverb::rail_options options{.channel = to.channel_options()};
  ADVERB_CO_TRY(auto server, co_await adverb::transfer_peer::connect(domain, to.address, options));
  ADVERB_CO_TRY(const adverb::remote_segment pool, co_await server.open("pool"));
  const std::uint64_t pages = pages_in_pool(how);
  ADVERB_CO_TRY(const adverb::region memory,
                domain.allocate(pages * how.size, access::read_target));
  const std::vector<std::uint32_t> own = shuffled(pages, 1);
  const std::vector<std::uint32_t> theirs = shuffled(pages, 2);
  const auto plan_of = [&](std::uint64_t first, std::uint64_t count) {
    return adverb::page_plan{how.size,
                             {memory, std::span{own}.subspan(first, count)},
                             {pool, std::span{theirs}.subspan(first, count)}};
  };

  // This first transfer checks the data, and keeps page faults out of the measurement.
  ADVERB_CO_TRY(co_await server.read(plan_of(0, pages)));
  std::vector<std::byte> expected(how.size);
  for (std::uint64_t i = 0; i < pages; ++i) {
    sample::fill_pattern(expected, theirs[i]);
    ADVERB_CO_TRY(sample::verify(memory.bytes().subspan(own[i] * how.size, how.size), expected));
  }
  if (is_mapped && server.mapped_bytes() == 0) {
    throw std::runtime_error{"mapped memory needs a server on this host, at shm:// or no scheme"};
  }

  const std::uint64_t count =
      std::clamp<std::uint64_t>(pages / how.depth, 1, most_pages_per_transfer);
  std::uint64_t next = 0;
  const auto lane = [&]() -> task<void> {
    while (gauge.running()) {
      const adverb::time_point began = adverb::now();
      (co_await server.read(plan_of(next++ % (pages / count) * count, count))).value();
      gauge.add(count, began);
    }
  };
  gauge.start();
  co_await run_lanes(how.depth, lane);
  gauge.stop();
  co_return is_mapped ? adverb::transport::shm : *server.rails().front().transport;
}

template <bool IsMapped>
task<result<adverb::transport>> run_pages(const destination& to, trial how, meter& gauge) {
  return read_pages(to, how, gauge, IsMapped);
}

}  // namespace

std::span<const test> pages_tests() noexcept {
  static constexpr std::array tests{
      test{"pages_rate", registered, run_pages<false>, nullptr, 4, false, expose_pages<false>},
      test{"pages_rate", mapped, run_pages<true>, nullptr, 4, false, expose_pages<true>}};
  return tests;
}

}  // namespace perf
