#include "common/server.hpp"

#include <array>
#include <charconv>
#include <map>
#include <random>
#include <sstream>

#include "common/accept_loop.hpp"
#include "common/output.hpp"
#include "perf/commands.hpp"
#include "perf/trial.hpp"

namespace perf {
namespace {

using adverb::channel;
using adverb::connection_request;
using adverb::errc;
using adverb::result;
using adverb::task;

constexpr std::size_t max_connections = 4096;
constexpr std::uint64_t budget_bytes = std::uint64_t{1} << 30U;

/// A trial's share of the memory budget, for its message, its queues and their work requests.
class trial_share {
 public:
  /// A trial gets at most half of what is left, so large trials can't starve small ones.
  trial_share(std::uint64_t& left, const test& which, trial how) noexcept : left_(left) {
    const std::uint64_t wanted = std::max(how.size, which.listen != nullptr ? pool_bytes : 0) +
                                 (how.depth << 10U) + (std::uint64_t{1} << 20U);
    if (wanted <= left_ / 2) bytes_ = wanted;
    left_ -= bytes_;
  }
  trial_share(trial_share&&) = delete;
  ~trial_share() { left_ += bytes_; }

  [[nodiscard]] bool granted() const noexcept { return bytes_ > 0; }

 private:
  std::uint64_t& left_;
  std::uint64_t bytes_ = 0;
};

std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

std::string free_address_beside(const std::string& main) {
  if (main.starts_with("shm://")) return fmt::format("shm://perf-{:x}", std::random_device{}());
  return main.substr(0, main.rfind(':')) + ":0";
}

/// Serves a trial for a client of adverb 0.1.
task<result<void>> answer_on_another_port(std::string main, channel& control, const test& which,
                                          trial how) {
  const std::string at = free_address_beside(main);
  ADVERB_CO_TRY(adverb::listener listener, co_await adverb::listen(at));
  ADVERB_CO_TRY(co_await control.send(listener.local_address()));
  ADVERB_CO_TRY(arrival peer, co_await listener.next_request());
  co_return co_await which.answer(std::move(peer), how);
}

/// Accepts both control channels and the trials' connections from one listener.
class server {
 public:
  server(adverb::listener& listener, const std::optional<adverb::shared_secret>& secret) noexcept
      : listener_(listener), options_{.secret = secret} {}

  task<void> attend(connection_request request) {
    if (connections_ == max_connections) co_return;
    ++connections_;
    std::string client;
    try {
      client = request.peer_address();
      const result<void> served = co_await route(std::move(request));
      if (!served) report(client, served.error());
    } catch (const std::bad_alloc&) {
      log_shortage_("out of memory: dropping clients");
    } catch (const adverb::exception& failure) {
      report(client, failure.error());
    } catch (const std::exception& failure) {
      sample::log("{}: {}", client, failure.what());
    }
    --connections_;
  }

 private:
  static void report(const std::string& client, const adverb::error& failure) {
    // A client may leave in the middle of a trial, so that is not logged.
    if (failure == errc::cancelled || failure == errc::disconnected) return;
    sample::log("{}: {}", client, failure);
  }

  task<result<void>> route(connection_request request) {
    const std::string_view shown = as_text(request.peer_private_data());
    if (shown.starts_with(token_prefix)) {
      std::uint64_t token = no_token;
      std::from_chars(shown.begin() + token_prefix.size(), shown.end(), token);
      hand_to_trial(token, std::move(request));
      co_return {};
    }
    auto accepting = channel::accept(std::move(request), options_);
    ADVERB_CO_TRY(channel peer, co_await accepting);
    const std::uint64_t token = peer.max_message_bytes();
    if (token != no_token) {
      hand_to_trial(token, std::move(peer));
      co_return {};
    }
    try {
      const result<void> answered = co_await answer_control(peer);
      if (!answered) peer.abort();
      co_return answered;
    } catch (...) {
      peer.abort();
      throw;
    }
  }

  void hand_to_trial(std::uint64_t token, arrival peer) {
    const auto found = trials_.find(token);
    if (found == trials_.end() || !found->second.try_push(std::move(peer))) {
      throw std::runtime_error{"the client's token is of no trial that waits"};
    }
    found->second.close();
  }

  task<result<void>> answer_control(channel& control) {
    std::array<std::byte, 128> request{};
    const result<std::size_t> size = co_await control.receive(request);
    if (!size) co_return {};
    std::string name;
    trial how;
    std::string memory;
    std::istringstream{std::string{as_text(request).substr(0, *size)}} >> name >> how.size >>
        how.depth >> memory;
    const test* const wanted = find_test(name, memory.empty() ? registered : memory);
    if (wanted == nullptr || (!memory.empty() && memory != wanted->memory) ||
        (memory.empty() && options_.secret) || how.size > max_size || how.depth == 0 ||
        how.depth > max_depth) {
      throw std::runtime_error{"the client asked for an impossible trial"};
    }
    const trial_share share{budget_left_, *wanted, how};
    if (!share.granted()) {
      const std::string reason = fmt::format(
          "{}, as other trials leave too little of its {} MiB; try later, or a smaller --size",
          refusal_prefix, budget_bytes >> 20U);
      static_cast<void>(co_await control.send(reason));
      co_return {};
    }
    auto answering = start_trial(control, *wanted, how, memory.empty());
    const auto race = co_await adverb::when_any(std::move(answering), control.receive(request));
    co_return std::get<0>(race.results);
  }

  task<result<void>> start_trial(channel& control, const test& which, trial how,
                                 bool is_version_0_1) {
    const std::string& main = listener_.local_address();
    if (which.listen != nullptr)
      return which.listen(free_address_beside(main), control, how, options_.secret);
    return is_version_0_1 ? answer_on_another_port(main, control, which, how)
                          : answer_here(control, which, how);
  }

  task<result<void>> answer_here(channel& control, const test& which, trial how) {
    std::random_device entropy;
    std::uniform_int_distribution any_token{least_token, no_token - 1};
    std::uint64_t token = any_token(entropy);
    while (trials_.contains(token)) token = any_token(entropy);
    const std::string told = std::to_string(token);
    adverb::bounded_queue<arrival>& arrivals = trials_.try_emplace(token, 1).first->second;
    result<arrival> peer = adverb::error{adverb::errc::cancelled};
    try {
      // If this send fails, so does the control channel's receive, which cancels the `pop`.
      static_cast<void>(co_await control.send(told));
      peer = co_await arrivals.pop();
    } catch (...) {
      trials_.erase(token);
      throw;
    }
    trials_.erase(token);
    ADVERB_CO_TRY(peer);
    co_return co_await which.answer(std::move(*peer), how);
  }

  adverb::listener& listener_;
  adverb::channel_options options_;
  std::size_t connections_ = 0;
  std::uint64_t budget_left_ = budget_bytes;
  sample::log_once log_shortage_;
  /// The trials that are waiting for their connection, by token.
  std::map<std::uint64_t, adverb::bounded_queue<arrival>> trials_;
};

}  // namespace

const test* find_test(std::string_view name, std::string_view memory) noexcept {
  const test* found = nullptr;
  for (const std::span<const test> family : {channel_tests(), verbs_tests(), pages_tests()}) {
    for (const test& each : family) {
      if (each.name == name && (found == nullptr || each.memory == memory)) found = &each;
    }
  }
  return found;
}

task<result<void>> serve(std::string address, std::optional<adverb::shared_secret> secret) {
  sample::server_process process;
  ADVERB_CO_TRY(adverb::listener listener, co_await adverb::listen(address));
  server trials{listener, secret};
  const auto attend = std::bind_front(&server::attend, &trials);
  const auto take_peers = [&](adverb::scope& peers) {
    return sample::take_requests(peers, listener, attend);
  };
  co_await process.run(listener.local_address(), adverb::with_scope(take_peers));
  co_return {};
}

}  // namespace perf
