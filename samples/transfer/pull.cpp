#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <numeric>
#include <random>
#include <stdexcept>

#include "common/output.hpp"
#include "common/payload.hpp"
#include "transfer/commands.hpp"

namespace transfer {
namespace {

using namespace std::chrono_literals;
using adverb::errc;
using adverb::result;
using adverb::task;

std::string name_of(const adverb::rail_counters& rail) {
  return rail.source ? fmt::format("{} from {}", rail.address, rail.source->ip()) : rail.address;
}

double mib_per_second(std::uint64_t bytes, adverb::duration time) {
  return static_cast<double>(bytes) / (1U << 20U) / std::chrono::duration<double>{time}.count();
}

class puller {
 public:
  puller(adverb::transfer_peer& server, const adverb::protection_domain& domain) noexcept
      : server_(server), domain_(domain) {}

  task<result<void>> run(adverb::duration time) {
    ADVERB_CO_TRY(co_await open_segments());
    const adverb::time_point start = adverb::now();
    end_ = start + time;
    std::vector<task<void>> lanes;
    while (lanes.size() < requests_at_once) lanes.push_back(pull_requests());
    co_await adverb::when_any(adverb::when_all(std::move(lanes)), show_progress());
    const adverb::duration took = adverb::now() - start;
    for (const adverb::rail_counters& rail : server_.rails()) {
      fmt::print("{}: {} bytes at {:.1f} MiB/s, {} failures{}\n", name_of(rail), rail.bytes,
                 mib_per_second(rail.bytes, took), rail.failures,
                 rail.is_connected || !rail.last_error ? "" : "; " + rail.last_error->message());
    }
    fmt::print("{} pages verified at {:.1f} MiB/s; {} requests came too late\n", pages_,
               mib_per_second(bytes_, took), late_);
    if (pages_ == 0) throw std::runtime_error{"no page arrived in that time"};
    co_return {};
  }

 private:
  static constexpr std::size_t layers = 4;
  static constexpr std::size_t requests_at_once = 8;

  task<result<void>> open_segments() {
    ADVERB_CO_TRY(pool_, co_await server_.open(pool_name));
    ADVERB_CO_TRY(inbox_, co_await server_.open(inbox_name));
    co_return {};
  }

  /// Throws on failure, so that `when_all` cancels the other tasks that pull.
  task<void> pull_requests() {
    std::optional<adverb::region> memory;
    const adverb::region board =
        domain_.allocate(sizeof(lease_info), adverb::access::read_target).value();
    while (adverb::now() < end_) {
      const result<void> pulled = co_await pull_request(board, memory);
      if (pulled == errc::lease_ended || pulled == errc::withdrawn || pulled == errc::not_found) {
        ++late_;
      } else if (pulled == errc::peer_restarted) {
        (co_await open_segments()).value();
      } else {
        pulled.value();
      }
    }
  }

  task<result<void>> pull_request(adverb::registered_slice board,
                                  std::optional<adverb::region>& memory) {
    ADVERB_CO_TRY(const lease_info lent, co_await ask_for_pages(board));
    const std::uint64_t bytes = lent.page_count * lent.page_bytes;
    if (!memory || memory->size() < bytes) {
      ADVERB_CO_TRY(memory, co_await domain_.allocate_async(bytes, adverb::access::read_target));
    }
    co_return co_await pull_layers(lent, *memory);
  }

  task<result<lease_info>> ask_for_pages(adverb::registered_slice board) {
    const std::string name = fmt::format("lease-{:x}", random_());
    ADVERB_CO_TRY(co_await server_.write({.remote = inbox_, .ranges = {}}, {.note = name}));
    // The server withdraws the segment when the lease ends, so the puller may never find it.
    const adverb::time_point asked_at = adverb::now();
    const adverb::time_point limit = std::clamp(end_, asked_at + 1s, asked_at + 5s);
    result<adverb::remote_segment> answer = co_await server_.open(name);
    while (answer == errc::not_found && adverb::now() < limit) {
      static_cast<void>(co_await adverb::sleep_for(50us + ((adverb::now() - asked_at) / 8)));
      answer = co_await server_.open(name);
    }
    ADVERB_CO_TRY(answer);
    const adverb::range_pair whole{.length = sizeof(lease_info)};
    const adverb::range_plan plan{board, *answer, {&whole, 1}};
    ADVERB_CO_TRY(co_await server_.read(plan));
    lease_info lent{};
    std::memcpy(&lent, board.bytes().data(), sizeof lent);
    if (lent.page_count <= lease_info::max_pages && lent.token_bytes <= lent.token.size() &&
        lent.page_bytes <= max_page_bytes) {
      co_return lent;
    }
    co_return adverb::error{errc::protocol_violation, "read a lease"};
  }

  /// Reads the pages in layers, so that a model could compute with one while the next arrives.
  task<result<void>> pull_layers(const lease_info& lent, adverb::registered_slice memory) {
    std::vector<std::uint32_t> places(lent.page_count);
    std::iota(places.begin(), places.end(), 0U);
    std::ranges::shuffle(places, random_);
    std::vector<std::byte> expected(lent.page_bytes);
    const std::size_t per_layer = (places.size() + layers - 1) / layers;
    for (std::size_t first = 0; first < places.size(); first += per_layer) {
      const std::size_t count = std::min(per_layer, places.size() - first);
      const adverb::page_plan layer{.page_bytes = lent.page_bytes,
                                    .local = {memory, std::span{places}.subspan(first, count)},
                                    .remote = {pool_, std::span{lent.pages}.subspan(first, count)}};
      const adverb::transfer_options under_lease{
          .lease = std::span{lent.token}.first(lent.token_bytes),
          .keep_lease = first + count < places.size()};
      ADVERB_CO_TRY(co_await server_.read(layer, under_lease));

      for (std::size_t i = first; i < first + count; ++i) {
        sample::fill_pattern(expected, lent.first_seed + i);
        const result<void> right = sample::verify(
            memory.bytes().subspan(places[i] * lent.page_bytes, lent.page_bytes), expected);
        if (!right) co_return right.error().with_peer(fmt::format("page {}", lent.pages[i]));
      }
      pages_ += count;
      bytes_ += count * lent.page_bytes;
    }
    co_return {};
  }

  task<void> show_progress() {
    std::map<std::string, std::uint64_t> bytes_before;
    adverb::time_point before = adverb::now();
    while (const auto slept = co_await adverb::sleep_for(1s)) {
      const adverb::duration took = adverb::now() - before;
      before += took;
      fmt::print("{} pages", pages_);
      for (const adverb::rail_counters& rail : server_.rails()) {
        const std::string name = name_of(rail);
        const std::uint64_t earlier =
            std::min(std::exchange(bytes_before[name], rail.bytes), rail.bytes);
        fmt::print(" | {}: {:.1f} MiB/s{}", name, mib_per_second(rail.bytes - earlier, took),
                   rail.is_connected ? "" : ", down");
      }
      fmt::print("\n");
      sample::flush_output();
    }
  }

  adverb::transfer_peer& server_;
  const adverb::protection_domain& domain_;
  adverb::remote_segment pool_;
  adverb::remote_segment inbox_;
  adverb::time_point end_;
  std::uint64_t pages_ = 0;
  std::uint64_t bytes_ = 0;
  std::uint64_t late_ = 0;
  std::mt19937_64 random_{std::random_device{}()};
};

}  // namespace

task<result<void>> pull(std::string address, adverb::duration time, adverb::rail_options rails) {
  ADVERB_CO_TRY(const adverb::protection_domain domain, adverb::protection_domain::create());
  ADVERB_CO_TRY(auto server, co_await adverb::transfer_peer::connect(domain, address, rails));
  puller own{server, domain};
  co_return co_await own.run(time);
}

}  // namespace transfer
