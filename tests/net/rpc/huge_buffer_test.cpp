#include <sys/mman.h>

#include "exchange.hpp"

namespace adverb::test {
namespace {

/// Over 4 GiB of addresses, in which the same few pages come round again and again, but for the
/// last.
std::span<std::byte> map_huge(std::size_t window) {
  const std::size_t size = (std::size_t{4} << 30U) + window;
  auto* const start = static_cast<std::byte*>(::mmap(
      nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  const file_descriptor pages{::memfd_create("window", 0)};
  REQUIRE(::ftruncate(pages.get(), static_cast<off_t>(window)) == 0);
  for (std::size_t at = 0; at + window < size; at += window) {
    REQUIRE(::mmap(start + at, window, PROT_READ | PROT_WRITE,
                   MAP_SHARED | MAP_FIXED | MAP_POPULATE, pages.get(), 0) == start + at);
  }
  return {start, size};
}

CONFORMANCE_CASE("a buffer of over 4 GiB gets through") {
  if (!memory_is_measurable) co_return skip("a sanitizer would take minutes over it");
  co_await on_both_paths([](exchange& both) -> task<> {
    constexpr std::size_t window = 8 * mib;
    const std::span<std::byte> from = map_huge(window);
    const std::span<std::byte> into = map_huge(window);
    fill(from.first(window), 1);
    fill(from.last(window), 2);
    auto [given, taken] = co_await when_all(both.producer->provide("huge", from),
                                            both.consumer->recv_buf("huge", into));
    must(given);
    must(taken);
    CHECK(holds(into.first(window), 1));
    CHECK(holds(into.last(window), 2));
    ::munmap(from.data(), from.size());
    ::munmap(into.data(), into.size());
  });
}

}  // namespace
}  // namespace adverb::test
