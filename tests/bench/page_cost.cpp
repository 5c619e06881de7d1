// What the transfer engine costs for each page. Both ends are in this process.
//
// usage: adverb-bench-page-cost scattered-page|adjacent-page PER_TRANSFER PAGES
//          READs that many pages of 64 bytes on a device that completes them at once, for
//          callgrind.
//        adverb-bench-page-cost time|memory PER_TRANSFER PAGES
//          The same over shared memory. It prints a transfer's microseconds, or its peak KiB.
//        adverb-bench-page-cost memcpy PAGE_BYTES PAGES
//          Prints how many pages a second memcpy moves between pools like those of pages_rate.

#include <adverb/adverb.hpp>

#include <fmt/format.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <random>
#include <string>
#include <vector>

namespace {

using adverb::access;
using adverb::task;

/// Takes the built-in device's place for READs, and leaves the channels' SENDs to it.
struct null_reads {
  static int post_send(ibv_qp* qp, ibv_send_wr* first, ibv_send_wr** refused) {
    if (first->opcode != IBV_WR_RDMA_READ) return real.post_send(qp, first, refused);
    queue = qp->send_cq;
    for (const ibv_send_wr* each = first; each != nullptr; each = each->next) {
      if ((each->send_flags & IBV_SEND_SIGNALED) != 0) ring[posted++ % ring.size()] = each->wr_id;
    }
    return 0;
  }

  static int poll_cq(ibv_cq* from, int room, ibv_wc* into) {
    if (from != queue || polled == posted) return real.poll_cq(from, room, into);
    int count = 0;
    for (; count < room && polled != posted; ++count) {
      into[count].wr_id = ring[polled++ % ring.size()];
      into[count].status = IBV_WC_SUCCESS;
    }
    return count;
  }

  static inline ibv_context_ops real;
  static inline const ibv_cq* queue = nullptr;
  static inline std::array<std::uint64_t, 256> ring;
  static inline std::uint32_t posted = 0;
  static inline std::uint32_t polled = 0;
};

std::vector<std::uint32_t> page_order(std::size_t count, bool is_scattered, unsigned seed) {
  std::vector<std::uint32_t> indices(count);
  std::iota(indices.begin(), indices.end(), 0U);
  if (is_scattered) std::ranges::shuffle(indices, std::mt19937{seed});
  return indices;
}

long peak_kib() {
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

void copy_pages(std::span<std::byte> to, std::span<const std::byte> from, std::size_t page_bytes,
                std::size_t pages) {
  const std::vector<std::uint32_t> own = page_order(to.size() / page_bytes, true, 1);
  const std::vector<std::uint32_t> theirs = page_order(own.size(), true, 2);
  const adverb::time_point start = adverb::now();
  for (std::size_t i = 0; i < pages; ++i) {
    std::memcpy(&to[own[i % own.size()] * page_bytes], &from[theirs[i % own.size()] * page_bytes],
                page_bytes);
  }
  fmt::print("{}\n", static_cast<double>(pages) /
                         std::chrono::duration<double>{adverb::now() - start}.count());
}

task<void> measure(std::string way, std::size_t size, std::size_t pages) {
  constexpr std::size_t page_bytes = 64;
  const bool counts_instructions = way.ends_with("-page");
  const std::size_t pool_pages = counts_instructions ? 1U << 16U : 1U << 20U;
  const adverb::device builtin = adverb::device::builtin();
  const auto domain = adverb::protection_domain::create({&builtin, 1}).value();
  const std::string at = fmt::format("shm://page-cost-{}", ::getpid());
  auto engine = (co_await adverb::transfer_engine::listen(domain, at)).value();
  const adverb::region local =
      domain.allocate(pool_pages * page_bytes, access::read_target).value();
  const adverb::segment mapped =
      engine.expose_mapped("mapped", local.size(), access::remote_read).value();
  const adverb::segment pool = engine.expose("pool", mapped.memory(), access::remote_read).value();
  std::ranges::fill(local.bytes(), std::byte{1});
  std::ranges::fill(pool.memory().bytes(), std::byte{2});
  if (way == "memcpy") co_return copy_pages(local.bytes(), pool.memory().bytes(), size, pages);

  auto peer = (co_await adverb::transfer_peer::connect(domain, at)).value();
  const adverb::remote_segment theirs = (co_await peer.open("pool")).value();
  if (counts_instructions) {
    ibv_context_ops& table = builtin.native_handle()->ops;
    null_reads::real = table;
    table.post_send = null_reads::post_send;
    table.poll_cq = null_reads::poll_cq;
  }
  const std::vector<std::uint32_t> own = page_order(pool_pages, way != "adjacent-page", 1);
  const std::vector<std::uint32_t> remote = page_order(pool_pages, way != "adjacent-page", 2);
  const long kib_before = peak_kib();
  const adverb::time_point start = adverb::now();
  for (std::size_t i = 0; i < pages / size; ++i) {
    const std::size_t first = i % (pool_pages / size) * size;
    const adverb::page_plan plan{page_bytes,
                                 {local, std::span{own}.subspan(first, size)},
                                 {theirs, std::span{remote}.subspan(first, size)}};
    (co_await peer.read(plan)).value();
  }
  const auto took = std::chrono::duration_cast<std::chrono::microseconds>(adverb::now() - start);
  if (way == "time") fmt::print("{}\n", static_cast<std::size_t>(took.count()) / (pages / size));
  if (way == "memory") fmt::print("{}\n", peak_kib() - kib_before);
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() != 3) return 2;
  adverb::reactor{{.wait = adverb::wait_policy::sleep}}.run(
      measure(words[0], std::stoul(words[1]), std::stoul(words[2])));
}
