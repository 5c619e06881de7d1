#pragma once

// The protocol. A client connects a control channel, and sends the name of a test, a size, a depth
// and a kind of memory. The server answers with a token. The client then makes a second connection
// to the same address, and presents that token. The trial lasts until the control channel ends. A
// server that has no memory for the trial answers with an error text instead. For pages_rate, the
// server answers with the address of a transfer engine.
//
// adverb 0.1 has no kinds of memory and no tokens. Its client sends three words, and its server
// ignores the fourth. If either end is adverb 0.1, the answer is the address of a listener for that
// trial alone.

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
/// The size of the pool that pages_rate uses at each end. The pool is smaller for very small pages,
/// and larger if a single page exceeds this size.
inline constexpr std::uint64_t pool_bytes = std::uint64_t{64} << 20U;

inline constexpr std::string_view refusal_prefix = "the server refuses the trial";

struct trial {
  std::uint64_t size = 0;
  std::uint64_t depth = 1;
};

/// A queue pair presents its token as private data: this prefix, and then the number as text. A
/// channel has no private data for the application, so it presents the token as its
/// `max_message_bytes`. A token is therefore larger than any trial's messages, and smaller than the
/// limit of a control channel.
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

/// A trial's connection at the server. It is a channel if the server had to accept the connection
/// to read its token.
using arrival = std::variant<adverb::connection_request, adverb::channel>;

/// The server's side of a trial.
using answer_function = adverb::task<adverb::result<void>> (*)(arrival peer, trial how);
/// The server's side of a trial that has its own listener at `at`, and sends that listener's
/// address on `control`.
using listen_function =
    adverb::task<adverb::result<void>> (*)(std::string at, adverb::channel& control, trial how,
                                           std::optional<adverb::shared_secret> secret);
/// The client's side of a trial. It runs until the meter's time is up and the receiver has
/// confirmed every counted operation. It returns the transport that was used.
using run_function = adverb::task<adverb::result<adverb::transport>> (*)(const destination& to,
                                                                         trial how, meter& gauge);

inline constexpr std::string_view ordinary = "ordinary";
inline constexpr std::string_view registered = "registered";
inline constexpr std::string_view mapped = "mapped";

/// A test has one entry for each kind of memory that it can use. Its default kind comes first.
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
/// Returns the named test's entry for `memory`, or its default entry if the test can't use that
/// kind. Returns null for an unknown name.
[[nodiscard]] const test* find_test(std::string_view name, std::string_view memory) noexcept;

/// Allocates a region that either end can use for any operation. All of a trial's operations share
/// the region.
inline adverb::result<adverb::region> trial_memory(const adverb::protection_domain& domain,
                                                   trial how) {
  using adverb::access;
  // The region is never empty, because `flush` needs a byte to READ.
  ADVERB_TRY(adverb::region memory,
             domain.allocate(how.size + 1,
                             access::read_target | access::remote_read | access::remote_write));
  std::ranges::fill(memory.bytes(), std::byte{1});
  return memory;
}

/// Runs `depth` tasks from `lane()` concurrently. A lane must throw on failure, because `when_all`
/// cancels the other lanes only for an exception.
template <class Lane>
adverb::task<void> run_lanes(std::uint64_t depth, const Lane& lane) {
  std::vector<adverb::task<void>> lanes;
  while (lanes.size() < depth) lanes.push_back(lane());
  co_await adverb::when_all(std::move(lanes));
}

}  // namespace perf
