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
using adverb::task;

constexpr std::size_t max_connections = 4096;
constexpr std::uint64_t budget_bytes = std::uint64_t{1} << 30U;

/// A trial's part of the budget: its message, and its queues with their requests.
class trial_share {
 public:
  /// It gets at most half of what is left, so large trials can't keep small ones out.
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

/// For a client of the first release.
task<void> answer_on_another_port(std::string main, channel& control, const test& which,
                                  trial how) {
  const std::string at = free_address_beside(main);
  adverb::listener listener = (co_await adverb::listen(at)).value();
  (co_await control.send(listener.local_address())).value();
  arrival peer = (co_await listener.next_request()).value();
  co_await which.answer(std::move(peer), how);
}

/// Takes control channels and trials' connections from one listener.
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
      co_await route(std::move(request));
    } catch (const std::bad_alloc&) {
      log_shortage_("out of memory: dropping clients");
    } catch (const std::exception& failure) {
      // A client that leaves in the middle of a trial is no fault of the server's.
      const auto* const ours = dynamic_cast<const adverb::exception*>(&failure);
      if (ours == nullptr ||
          (ours->error() != errc::cancelled && ours->error() != errc::disconnected)) {
        sample::log("{}: {}", client, failure.what());
      }
    }
    --connections_;
  }

 private:
  task<void> route(connection_request request) {
    const std::string_view shown = as_text(request.peer_private_data());
    if (shown.starts_with(token_prefix)) {
      std::uint64_t token = no_token;
      std::from_chars(shown.begin() + token_prefix.size(), shown.end(), token);
      co_return hand_to_trial(token, std::move(request));
    }
    auto accepting = channel::accept(std::move(request), options_);
    channel peer = (co_await accepting).value();
    const std::uint64_t token = peer.max_message_bytes();
    if (token != no_token) co_return hand_to_trial(token, std::move(peer));
    try {
      co_await answer_control(peer);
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

  task<void> answer_control(channel& control) {
    std::array<std::byte, 128> request{};
    const adverb::result<std::size_t> size = co_await control.receive(request);
    if (!size) co_return;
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
      const std::string refusal = fmt::format(
          "{}, as other trials leave too little of its {} MiB; try later, or a smaller --size",
          refusal_prefix, budget_bytes >> 20U);
      static_cast<void>(co_await control.send(refusal));
      co_return;
    }
    auto answering = start_trial(control, *wanted, how, memory.empty());
    co_await adverb::when_any(std::move(answering), control.receive(request));
  }

  task<void> start_trial(channel& control, const test& which, trial how, bool is_first_release) {
    const std::string& main = listener_.local_address();
    if (which.listen != nullptr)
      return which.listen(free_address_beside(main), control, how, options_.secret);
    return is_first_release ? answer_on_another_port(main, control, which, how)
                            : answer_here(control, which, how);
  }

  task<void> answer_here(channel& control, const test& which, trial how) {
    std::random_device entropy;
    std::uniform_int_distribution any_token{least_token, no_token - 1};
    std::uint64_t token = any_token(entropy);
    while (trials_.contains(token)) token = any_token(entropy);
    const std::string told = std::to_string(token);
    adverb::bounded_queue<arrival>& arrivals = trials_.try_emplace(token, 1).first->second;
    adverb::result<arrival> peer = adverb::error{errc::cancelled};
    try {
      // If this fails then so does the control channel's receive, which stops the wait.
      static_cast<void>(co_await control.send(told));
      peer = co_await arrivals.pop();
    } catch (...) {
      trials_.erase(token);
      throw;
    }
    trials_.erase(token);
    co_await which.answer(std::move(peer).value(), how);
  }

  adverb::listener& listener_;
  adverb::channel_options options_;
  std::size_t connections_ = 0;
  std::uint64_t budget_left_ = budget_bytes;
  sample::log_once log_shortage_;
  /// Those that wait for their connection, by token.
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

task<void> serve(std::string address, std::optional<adverb::shared_secret> secret) {
  sample::server_process process;
  adverb::listener listener = (co_await adverb::listen(address)).value();
  server trials{listener, secret};
  const auto attend = std::bind_front(&server::attend, &trials);
  const auto take_peers = [&](adverb::scope& peers) {
    return sample::take_requests(peers, listener, attend);
  };
  co_await process.run(listener.local_address(), adverb::with_scope(take_peers));
}

}  // namespace perf
