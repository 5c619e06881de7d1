#include "support/environment.hpp"

#include <doctest/doctest.h>
#include <fmt/core.h>

#include <cstdlib>

namespace adverb::test {
namespace {

bool skipped = false;

}  // namespace

bool in_vm() noexcept {
  const char* const value = std::getenv("ADVERB_TEST_VM");
  return value != nullptr && std::string_view{value} == "1";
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

}  // namespace adverb::test
