#include <cstdlib>

#include "runtime/helpers.hpp"
#include "support/test.hpp"

namespace adverb {
namespace {

/// What a reactor makes of a kernel that answers `io_uring_setup` with this error.
std::string where_io_uring_fails_with(int number, const char* variable,
                                      reactor_options options = {}) {
  return test::run_in_child([&] {
           test::deny_io_uring(number);
           ::setenv("ADVERB_BACKEND", variable, 1);
           try {
             reactor here{options};
             const test::pipe_ends pipe;
             pipe.put();
             const auto [slept, ready] =
                 here.run(when_all(test::settle(), readable(pipe.reader.get())));
             ready.value();
             const backend_info info = here.backend();
             fmt::print(stderr, "{}; {}", to_string(info.kind),
                        info.passed_over ? info.passed_over->message() : "");
           } catch (const exception& thrown) {
             fmt::print(stderr, "threw {}", thrown.what());
           }
         })
      .errors;
}

TEST_CASE("where io_uring is denied a reactor works on epoll, and says why") {
  CHECK(where_io_uring_fails_with(EPERM, "").starts_with(
      "epoll; set up io_uring: permission denied"));
  CHECK(where_io_uring_fails_with(ENOSYS, "").starts_with("epoll; set up io_uring: unsupported"));
  CHECK(where_io_uring_fails_with(EPERM, "epoll") == "epoll; ");
}

TEST_CASE("a demand for io_uring that can't be met is an error, and so is an unknown back end") {
  const std::string by_variable = where_io_uring_fails_with(EPERM, "io_uring");
  CHECK(by_variable.starts_with("threw set up io_uring: permission denied"));
  CHECK(by_variable.find("seccomp") != std::string::npos);
  CHECK(where_io_uring_fails_with(EPERM, "epoll", {.backend = backend_kind::io_uring}) ==
        by_variable);
  CHECK(where_io_uring_fails_with(EPERM, "kqueue").find("must be io_uring or epoll") !=
        std::string::npos);
}

TEST_CASE("a reactor uses the best features that the kernel admits to") {
  const auto features_under = [](const char* kernel) {
    return test::run_in_child([kernel] {
             ::setenv("ADVERB_TEST_KERNEL", kernel, 1);
             const reactor here{{.backend = backend_kind::io_uring}};
             fmt::print(stderr, "{}", fmt::join(here.backend().features, " "));
           })
        .errors;
  };
  CHECK(features_under("5.15") == "multishot_poll");
  CHECK(features_under("5.19") == "multishot_poll coop_taskrun");
  CHECK(features_under("") == "multishot_poll defer_taskrun");
}

}  // namespace
}  // namespace adverb
