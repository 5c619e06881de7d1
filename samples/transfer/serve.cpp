#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "common/payload.hpp"
#include "common/server.hpp"
#include "transfer/commands.hpp"

namespace transfer {
namespace {

using adverb::access;
using adverb::result;
using adverb::task;

/// Fills scattered pages for each request, leases them, and reuses them as soon as the lease ends.
class page_server {
 public:
  page_server(adverb::transfer_engine& engine, const adverb::protection_domain& domain,
              const serve_options& options)
      : engine_(engine),
        options_(options),
        pool_(domain.allocate(options.pages * options.page_bytes, access::remote_read).value()),
        board_(domain.allocate((most_workers + 1) * sizeof(lease_info), both_ways).value()),
        pages_(engine.expose(pool_name, pool_, access::remote_read).value()),
        inbox_(engine.expose(inbox_name, slot(most_workers), access::remote_write).value()),
        free_(options.pages) {
    std::iota(free_.begin(), free_.end(), 0U);
  }

  task<result<void>> run() {
    std::vector<task<void>> workers;
    while (workers.size() < std::min(most_workers, options_.pages)) {
      workers.push_back(work(slot(workers.size())));
    }
    co_await adverb::when_all(std::move(workers));
    co_return {};
  }

 private:
  static constexpr std::uint64_t most_workers = 32;
  static constexpr std::uint64_t bytes_per_request = 4U << 20U;
  static constexpr access both_ways = access::remote_read | access::remote_write;

  [[nodiscard]] adverb::registered_slice slot(std::uint64_t index) const {
    return board_.slice(index * sizeof(lease_info), sizeof(lease_info));
  }

  /// Throws on failure, so that `when_all` cancels the other workers.
  task<void> work(adverb::registered_slice own_slot) {
    lease_info& made = *std::construct_at(reinterpret_cast<lease_info*>(own_slot.bytes().data()));
    while (const auto request = co_await engine_.next_note()) {
      if (!request->outcome) continue;
      const std::span<const std::uint32_t> pages = fill_free_pages(made);
      adverb::lease lent =
          pages_.lend({options_.page_bytes, pages}, access::remote_read, options_.term).value();
      made.token_bytes = static_cast<std::uint32_t>(lent.token().size());
      std::ranges::copy(lent.token(), made.token.begin());
      const auto published = engine_.expose(request->text, own_slot, access::remote_read);
      // However the lease ends, no transfer under it can then succeed with these pages' next data.
      task<result<void>> ending = published ? lent.end() : lent.revoke();
      static_cast<void>(co_await ending);
      free_.insert(free_.end(), pages.begin(), pages.end());
    }
  }

  std::span<const std::uint32_t> fill_free_pages(lease_info& made) {
    const std::uint64_t size = options_.page_bytes;
    const std::uint64_t count =
        std::clamp<std::uint64_t>(std::min(options_.pages / most_workers, bytes_per_request / size),
                                  1, lease_info::max_pages);
    made = {size, next_seed_, static_cast<std::uint32_t>(count)};
    for (std::uint32_t& page : std::span{made.pages}.first(count)) {
      std::swap(free_[random_() % free_.size()], free_.back());
      page = free_.back();
      free_.pop_back();
      sample::fill_pattern(pool_.bytes().subspan(page * size, size), next_seed_++);
    }
    return std::span{made.pages}.first(count);
  }

  adverb::transfer_engine& engine_;
  const serve_options& options_;
  adverb::region pool_;
  adverb::region board_;
  adverb::segment pages_;
  adverb::segment inbox_;
  std::vector<std::uint32_t> free_;
  std::mt19937 random_{std::random_device{}()};
  std::uint64_t next_seed_ = random_();
};

}  // namespace

task<result<void>> serve(serve_options options, adverb::rail_options rails) {
  sample::server_process process;
  ADVERB_CO_TRY(const adverb::protection_domain domain, adverb::protection_domain::create());
  ADVERB_CO_TRY(auto engine,
                co_await adverb::transfer_engine::listen(domain, options.addresses, rails));
  page_server server{engine, domain, options};
  const std::string bound = fmt::to_string(fmt::join(engine.local_addresses(), " "));
  co_await process.run(bound, server.run());
  co_return {};
}

}  // namespace transfer
