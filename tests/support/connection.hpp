#pragma once

// What every test of verbs/ and net/ includes.

#include <adverb/adverb.hpp>

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "support/device_under_test.hpp"
#include "support/outcomes.hpp"
#include "support/pattern.hpp"
#include "support/test.hpp"

namespace adverb::test {

using namespace std::chrono_literals;

inline constexpr std::uint64_t kib = 1024;
inline constexpr std::uint64_t mib = kib * kib;
inline constexpr access any_access =
    access::read_target | access::remote_read | access::remote_write | access::remote_atomic;

using outcome = result<work_completion>;

/// Both ends of a connection on this thread's reactor, each with zeroed memory.
struct connection {
  connection(queue_pair connected, queue_pair accepted, std::uint64_t bytes);

  [[nodiscard]] const device_capabilities& can() const { return client.device().capabilities(); }

  region local;   ///< The client's, a read target.
  region target;  ///< The server's, with any access.
  queue_pair client;
  queue_pair server;
  remote_slice remote;  ///< `target`, as the client names it.
};

/// Connects over the device under test. Both ends get `options`.
task<connection> connected(std::uint64_t bytes = 64 * kib,
                           queue_pair_options options = usual_options());
task<connection> connected_to(listener& server, std::uint64_t bytes = 64 * kib,
                              queue_pair_options options = usual_options());

[[nodiscard]] queue_pair_options with_depth(std::uint32_t depth);

/// Posts a receive, and returns once the device has it.
task<receive_request> posted_receive(queue_pair& qp, registered_slice into);

/// Checks that a message, a WRITE and a READ still get through. It uses memory of its own.
task<> check_alive(connection& link);
/// Waits for `qp` to end, and checks that it then refuses work.
task<> check_ended(queue_pair& qp);

/// Any operation as a task, so that different ones fit in one vector for `when_all`.
template <awaitable Work>
task<await_result_t<Work>> as_task(Work work) {
  co_return co_await work;
}

/// Awaits `work`, and asks it to stop once the device has had the chance to take it.
template <awaitable Work>
task<await_result_t<Work>> stopped_after_posting(Work work) {
  auto race = co_await when_any(std::move(work), yield());
  co_return std::move(std::get<0>(race.results));
}

/// Awaits `work`, and asks it to stop in the same turn, before the doorbell.
template <awaitable Work>
task<await_result_t<Work>> stopped_at_once(Work work) {
  auto race = co_await when_any(std::move(work), std::suspend_never{});
  co_return std::move(std::get<0>(race.results));
}

/// Awaits `work`, and calls `action` once the device has had the chance to take it.
task<outcome> interrupted(task<outcome> work, std::function<void()>& action);

/// Waits until `condition()`, which no event announces.
template <class Condition>
task<> eventually(Condition condition) {
  while (!condition()) must(co_await sleep_for(1ms));
}

}  // namespace adverb::test

template <>
struct doctest::StringMaker<adverb::opcode> {
  static String convert(adverb::opcode kind) { return std::string{to_string(kind)}.c_str(); }
};

template <>
struct doctest::StringMaker<adverb::completion_status> {
  static String convert(adverb::completion_status status) {
    return std::string{to_string(status)}.c_str();
  }
};
