#pragma once

#include <adverb/runtime/reactor.hpp>
#include <adverb/runtime/task.hpp>

#include <doctest/doctest.h>

#include "support/environment.hpp"

/// A test case whose body is a coroutine, run on a fresh reactor.
///
/// Give what `co_await` returns a name before checking it: g++ 12 miscompiles an await in a
/// condition, and so in CHECK. REQUIRE throws, so children that refer to the body's variables
/// belong in `with_scope` or `when_all`, which join them, and not in the reactor's own scope.
#define TASK_TEST_CASE(name) TASK_TEST_CASE_WITH_BODY(name, DOCTEST_ANONYMOUS(task_test_body_))

#define TASK_TEST_CASE_WITH_BODY(name, body)     \
  static ::adverb::task<void> body();            \
  TEST_CASE(name) { ::adverb::test::run(body); } \
  static ::adverb::task<void> body()

namespace adverb::test {

/// Runs the task `body()` on a fresh reactor, and gives its value.
template <class Body>
auto run(Body body, reactor_options options = default_options()) {
  reactor fresh{options};
  return fresh.run(body());
}

}  // namespace adverb::test
