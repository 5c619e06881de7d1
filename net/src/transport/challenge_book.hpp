#pragma once

#include <adverb/runtime/clock.hpp>

#include <array>
#include <chrono>
#include <cstddef>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace adverb::detail {

/// The challenges that a listener has given out, each of which can be answered once. Any thread may
/// use it.
///
/// A peer gets one in the rejection of a request, and answers it in its next request. So it proves
/// itself before it has a queue pair, with which it could READ whatever it knows a key of.
class challenge_book {
 public:
  /// The private data that asks for a challenge, and how the rejection with one begins.
  static constexpr std::string_view magic = "adv:challenge";
  /// Beyond this, the oldest is forgotten.
  static constexpr std::size_t capacity = 4096;
  /// A false server can collect answers, and must not be able to keep them for later.
  static constexpr std::chrono::seconds lifetime{30};
  /// An answer names its challenge by so many of the first bytes.
  static constexpr std::size_t id_size = 4;

  using challenge = std::array<std::byte, 16>;
  using notice = std::array<std::byte, magic.size() + sizeof(challenge)>;

  [[nodiscard]] static bool is_asked_for(std::span<const std::byte> private_data) noexcept;
  [[nodiscard]] static std::optional<challenge> read_notice(
      std::span<const std::byte> private_data) noexcept;

  /// Makes a challenge, and gives the private data to reject with.
  [[nodiscard]] notice issue();
  /// Takes a challenge out of the book, if it is there and has not expired.
  [[nodiscard]] std::optional<challenge> redeem(std::span<const std::byte, id_size> id) noexcept;

 private:
  struct entry {
    challenge bytes;
    time_point expiry;
  };

  std::mutex mutex_;
  std::vector<entry> open_;  ///< Oldest first.
};

}  // namespace adverb::detail
