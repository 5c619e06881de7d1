#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>
#include <unistd.h>

#include <cmath>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "support/environment.hpp"

namespace {

constexpr int exit_skipped = 77;
bool any_case_ran = false;

/// Aborts a case that hangs, which makes doctest name it. `doctest::timeout` sets a case's limit.
///
/// It is an alarm and no timer of the reactor's, so it also ends a blocked call, and never supplies
/// a wake-up that the code under test has lost.
class watchdog final : public doctest::IReporter {
 public:
  explicit watchdog(const doctest::ContextOptions& /*options*/) { std::signal(SIGALRM, expire); }

  void test_case_start(const doctest::TestCaseData& test) override {
    any_case_ran = true;
    adverb::test::restart_watchdog();
    if (test.m_timeout > 0) ::alarm(static_cast<unsigned>(std::ceil(test.m_timeout)));
  }

  void test_case_reenter(const doctest::TestCaseData& test) override { test_case_start(test); }

  void report_query(const doctest::QueryData& /*query*/) override {}
  void test_run_start() override {}
  void test_run_end(const doctest::TestRunStats& /*stats*/) override {}
  void test_case_end(const doctest::CurrentTestCaseStats& /*stats*/) override {}
  void test_case_exception(const doctest::TestCaseException& /*exception*/) override {}
  void subcase_start(const doctest::SubcaseSignature& /*subcase*/) override {}
  void subcase_end() override {}
  void log_assert(const doctest::AssertData& /*assertion*/) override {}
  void log_message(const doctest::MessageData& /*message*/) override {}
  void test_case_skipped(const doctest::TestCaseData& /*test*/) override {}

 private:
  static void expire(int /*signal*/) {
    constexpr std::string_view message = "watchdog: the test case did not end in time\n";
    [[maybe_unused]] const auto written = ::write(STDERR_FILENO, message.data(), message.size());
    std::abort();
  }
};

}  // namespace

int main(int argc, char** argv) {
  // An abort must not take the reports before it along.
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  doctest::registerReporter<watchdog>("watchdog", 0, false);
  doctest::Context context{argc, argv};
  const int status = context.run();
  if (status != 0 || context.shouldExit()) return status;
  if (!any_case_ran) {
    std::puts("no test case matches the filters");
    return EXIT_FAILURE;
  }
  return adverb::test::anything_skipped() ? exit_skipped : EXIT_SUCCESS;
}
