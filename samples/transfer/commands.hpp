#pragma once

// The commands of adverb-transfer.
//
// A real service would send a lease's token in its own control messages. This sample uses only the
// transfer engine: a puller requests pages with a note, and the server answers by exposing a
// `lease_info` as a segment whose name is the text of that note.

#include <adverb/adverb.hpp>

#include <array>
#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

namespace transfer {

inline constexpr std::string_view pool_name = "pages";
inline constexpr std::string_view inbox_name = "inbox";
inline constexpr std::uint64_t max_page_bytes = std::uint64_t{64} << 20U;

/// Describes the pages that are leased for one request. The nth page holds the pattern of
/// `first_seed + n`.
struct lease_info {
  static constexpr std::size_t max_pages = 256;

  std::uint64_t page_bytes;
  std::uint64_t first_seed;
  std::uint32_t page_count;
  std::uint32_t token_bytes;
  std::array<std::uint32_t, max_pages> pages;
  std::array<std::byte, 48 + (16 * max_pages)> token;
};

struct serve_options {
  std::vector<std::string> addresses;
  std::uint64_t pages = 4096;
  std::uint64_t page_bytes = 16U << 10U;
  adverb::duration term = std::chrono::seconds{10};
};

/// Serves until SIGINT or SIGTERM.
adverb::task<adverb::result<void>> serve(serve_options options, adverb::rail_options rails);

adverb::task<adverb::result<void>> pull(std::string address, adverb::duration time,
                                        adverb::rail_options rails);

}  // namespace transfer
