#pragma once

#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/reactor.hpp>

#include <string_view>

namespace adverb::test {

/// Whether this is the guest of tests/vm/run. Its addresses must not be used anywhere else.
[[nodiscard]] bool in_vm() noexcept;

/// The options for a test's reactor. In the VM it sleeps: the guest's CPUs share one emulator
/// thread, so spinning only keeps the peer from running.
[[nodiscard]] reactor_options default_options() noexcept;

/// How often to repeat something: `full` in a soak run, which sets ADVERB_TEST_SOAK=1.
[[nodiscard]] std::size_t scaled(std::size_t quick, std::size_t full) noexcept;

/// Gives the test case its usual time limit again, from now on.
void restart_watchdog() noexcept;

/// Marks the run as skipped, unless something fails; the caller then returns. In the VM, which has
/// all that the tests need, it is a failure.
void skip(std::string_view reason);
[[nodiscard]] bool anything_skipped() noexcept;

/// Sets an environment variable while it lives.
class scoped_variable : adverb::detail::pinned {
 public:
  scoped_variable(const char* name, const char* value);
  ~scoped_variable();

 private:
  const char* name_;
};

}  // namespace adverb::test
