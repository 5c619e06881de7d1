#pragma once

// The environment chooses the device that the conformance cases run on:
//   ADVERB_TEST_ADDRESS  where they listen, without a port; tcp://127.0.0.1 by default, or shm://
//   ADVERB_TEST_SOURCE   the IP address that they connect from, if any
//   ADVERB_TEST_DELAY    milliseconds by which each of the VM's links is slowed, if any
//   ADVERB_TEST_DEFAULTS 1 for the library's default options, in place of the usual ones

#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/verbs/queue_pair_options.hpp>

#include <doctest/doctest.h>

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "support/run.hpp"

/// A case that every device must pass. Its body is a coroutine, as in TASK_TEST_CASE.
#define CONFORMANCE_CASE(name) CONFORMANCE_CASE_WITH_BODY(name, DOCTEST_ANONYMOUS(task_body_))

/// The same with a plain body, for a case that makes its own reactors.
#define PLAIN_CONFORMANCE_CASE(name) \
  PLAIN_CONFORMANCE_CASE_WITH_BODY(name, DOCTEST_ANONYMOUS(plain_body_))

#define CONFORMANCE_CASE_WITH_BODY(name, body)                \
  static ::adverb::task<void> body();                         \
  PLAIN_CONFORMANCE_CASE(name) { ::adverb::test::run(body); } \
  static ::adverb::task<void> body()

#define PLAIN_CONFORMANCE_CASE_WITH_BODY(name, body)       \
  static void body();                                      \
  TEST_CASE(name) { ::adverb::test::run_on_device(body); } \
  static void body()

namespace adverb::test {

/// Calls `body`, or skips if the environment asks for the VM's network and this is not the VM.
void run_on_device(void (*body)());

/// A free one.
[[nodiscard]] std::string address_under_test();
[[nodiscard]] std::chrono::milliseconds link_delay();

[[nodiscard]] bool uses_default_options();

/// With the source address. Unless `uses_default_options()`, also with patience for a loaded
/// machine, and no second chance for a message that finds no receive.
[[nodiscard]] queue_pair_options usual_options();

/// Applies netem `rules`, such as "loss 100%", to every link of the VM while it lives.
class impaired_links : adverb::detail::pinned {
 public:
  explicit impaired_links(std::string_view rules);
  ~impaired_links();
};

}  // namespace adverb::test
