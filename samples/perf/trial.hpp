#pragma once

// The protocol. A client connects a control channel, and sends the name of a test, a size, a depth
// and a kind of memory. The server answers with a token, and the client makes a second connection
// to the same address, which shows that token. The trial lasts until the control channel ends.
// A server that has no memory for the trial answers with a refusal instead. For pages_rate it
// answers with the address of a transfer engine.
//
// The first release knows no kinds of memory and no tokens. Its client sends three words, and its
// server ignores the fourth. The answer is then the address of a listener for that trial alone.

#include <adverb/adverb.hpp>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "perf/meter.hpp"

namespace perf {

inline constexpr std::uint64_t max_size = std::uint64_t{256} << 20U;
inline constexpr std::uint64_t max_depth = 4096;
/// What pages_rate scatters its pages over at each end, unless they are very small or larger.
inline constexpr std::uint64_t pool_bytes = std::uint64_t{64} << 20U;

inline constexpr std::string_view refusal_prefix = "the server refuses the trial";

struct trial {
  std::uint64_t size = 0;
  std::uint64_t depth = 1;
};

/// A queue pair shows its token as private data: this prefix, and then the number as text. A
/// channel has no private data for its user, so it shows the token as its `max_message_bytes`.
/// Tokens therefore lie above any trial's messages, and below the limit of a control channel.
inline constexpr std::string_view token_prefix = "perf ";
inline constexpr std::uint64_t least_token = 2 * max_size;
inline constexpr std::uint64_t no_token = adverb::channel_options{}.max_message_bytes;

/// Where a client makes a trial's connection.
struct destination {
  [[nodiscard]] adverb::channel_options channel_options() const {
    return {.max_message_bytes = token, .connection = {.source = source}, .secret = secret};
  }

  std::string address;
  std::optional<adverb::socket_address> source;
  std::optional<adverb::shared_secret> secret;
  std::uint64_t token = no_token;
};

/// A trial's connection as it reaches the server. A channel may have been accepted for its token.
using arrival = std::variant<adverb::connection_request, adverb::channel>;

/// The server's side of a trial. It fails by throwing.
using answer_function = adverb::task<void> (*)(arrival peer, trial how);
/// The same for a trial that listens at `at` by itself, and sends the address on `control`.
using listen_function = adverb::task<void> (*)(std::string at, adverb::channel& control, trial how,
                                               std::optional<adverb::shared_secret> secret);
/// The client's side. It runs until the meter says that time is up, and until the receiver has
/// confirmed all that it counted. It gives the transport, and fails by throwing.
using run_function = adverb::task<adverb::transport> (*)(const destination& to, trial how,
                                                         meter& gauge);

inline constexpr std::string_view ordinary = "ordinary";
inline constexpr std::string_view registered = "registered";
inline constexpr std::string_view mapped = "mapped";

/// A test has one of these for each kind of memory that it can use, the usual kind first.
struct test {
  std::string_view name;
  std::string_view memory;
  run_function run;
  answer_function answer;
  std::uint64_t usual_depth;
  bool halves_round_trips = false;
  listen_function listen = nullptr;  ///< In place of `answer`.
};

[[nodiscard]] std::span<const test> channel_tests() noexcept;
[[nodiscard]] std::span<const test> verbs_tests() noexcept;
[[nodiscard]] std::span<const test> pages_tests() noexcept;
/// The test with that kind of memory if it can use it, and else with its usual kind. Null for an
/// unknown name.
[[nodiscard]] const test* find_test(std::string_view name, std::string_view memory) noexcept;

/// For either end's side of any operation. A trial's operations all share it.
inline adverb::region trial_memory(const adverb::protection_domain& domain, trial how) {
  using adverb::access;
  // Never empty, so that there is a byte to flush by.
  adverb::region memory =
      domain
          .allocate(how.size + 1, access::read_target | access::remote_read | access::remote_write)
          .value();
  std::ranges::fill(memory.bytes(), std::byte{1});
  return memory;
}

/// Runs `depth` of the tasks that `lane()` gives, side by side.
template <class Lane>
adverb::task<void> run_lanes(std::uint64_t depth, const Lane& lane) {
  std::vector<adverb::task<void>> lanes;
  while (lanes.size() < depth) lanes.push_back(lane());
  co_await adverb::when_all(std::move(lanes));
}

}  // namespace perf
