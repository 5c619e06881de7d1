#include "support/environment.hpp"

#include <doctest/doctest.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>

namespace adverb::test {
namespace {

bool skipped = false;

bool is_on(const char* variable) noexcept {
  const char* const value = std::getenv(variable);
  return value != nullptr && std::string_view{value} == "1";
}

}  // namespace

bool in_vm() noexcept { return is_on("ADVERB_TEST_VM"); }

std::size_t scaled(std::size_t quick, std::size_t full) noexcept {
  if (is_on("ADVERB_TEST_SOAK")) return full;
  // Emulation is that much slower.
  return in_vm() ? (quick + 4) / 5 : quick;
}

void restart_watchdog() noexcept {
  ::alarm((in_vm() ? 180U : 60U) * static_cast<unsigned>(scaled(1, 20)));
}

reactor_options default_options() noexcept {
  return {.wait = in_vm() ? wait_policy::sleep : wait_policy::adaptive};
}

void skip(std::string_view reason) {
  skipped = true;
  fmt::print("skipped: {}\n", reason);
  if (in_vm()) FAIL_CHECK("nothing may be skipped in the VM");
}

bool anything_skipped() noexcept { return skipped; }

// NOLINTBEGIN(concurrency-mt-unsafe): no other thread reads the environment meanwhile.
scoped_variable::scoped_variable(const char* name, const char* value) : name_(name) {
  ::setenv(name, value, 1);
}

scoped_variable::~scoped_variable() { ::unsetenv(name_); }
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace adverb::test
