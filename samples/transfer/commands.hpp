#pragma once

// What the commands of adverb-transfer do. They fail by throwing.
//
// A service would send a lease's token with the messages that it has anyway. This sample has only
// the engine: a puller asks for pages with a note, and the server answers by exposing an `offer`
// under the name in that note.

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

/// The pages that are lent for one request. The nth holds the pattern of `first_seed + n`.
struct offer {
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
adverb::task<void> serve(serve_options options, adverb::rail_options rails);

adverb::task<void> pull(std::string address, adverb::duration time, adverb::rail_options rails);

}  // namespace transfer
