#include "support/child_process.hpp"

#include <adverb/runtime/file_descriptor.hpp>

#include <doctest/doctest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <exception>
#include <span>

namespace adverb::test {
namespace {

[[noreturn]] void be_the_child(int errors, const std::function<void()>& body) noexcept {
  // A child that hangs goes when the watchdog ends its parent.
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core_dump{};
  ::setrlimit(RLIMIT_CORE, &no_core_dump);
  // doctest would report these as failures.
  std::signal(SIGABRT, SIG_DFL);
  std::set_terminate(__gnu_cxx::__verbose_terminate_handler);
  ::dup2(errors, STDERR_FILENO);
  body();
  ::_exit(0);
}

void install_filter(std::span<sock_filter> rules) {
  const sock_fprog program{static_cast<unsigned short>(rules.size()), rules.data()};
  if (::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0) {
    std::abort();
  }
}

}  // namespace

child_outcome run_in_child(const std::function<void()>& body) {
  std::array<int, 2> ends{};
  REQUIRE(::pipe(ends.data()) == 0);
  const file_descriptor from_child{ends[0]};
  const pid_t child = ::fork();
  if (child == 0) be_the_child(ends[1], body);
  ::close(ends[1]);
  REQUIRE(child > 0);

  child_outcome outcome;
  std::array<char, 4096> chunk{};
  for (ssize_t got = 0; (got = ::read(from_child.get(), chunk.data(), chunk.size())) > 0;) {
    outcome.errors.append(chunk.data(), static_cast<std::size_t>(got));
  }
  int status = 0;
  REQUIRE(::waitpid(child, &status, 0) == child);
  if (WIFEXITED(status)) outcome.exit_code = WEXITSTATUS(status);
  if (WIFSIGNALED(status)) outcome.signal = WTERMSIG(status);
  return outcome;
}

void forbid_system_calls() {
  std::array<sock_filter, 6> rules{{
      {BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)},
      {BPF_JMP | BPF_JEQ | BPF_K, 3, 0, SYS_exit_group},
      {BPF_JMP | BPF_JEQ | BPF_K, 2, 0, SYS_madvise},
      {BPF_JMP | BPF_JEQ | BPF_K, 1, 0, SYS_clock_gettime},
      {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_KILL_PROCESS},
      {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW},
  }};
  install_filter(rules);
}

void deny_io_uring(int number) {
  std::array<sock_filter, 4> rules{{
      {BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)},
      {BPF_JMP | BPF_JEQ | BPF_K, 0, 1, SYS_io_uring_setup},
      {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ERRNO | static_cast<unsigned>(number)},
      {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW},
  }};
  install_filter(rules);
}

void check_aborts(std::string_view text, const std::function<void()>& body) {
  const child_outcome outcome = run_in_child(body);
  INFO("expected \"", std::string{text}, "\" in: ", outcome.errors);
  CHECK(outcome.signal == SIGABRT);
  CHECK(outcome.errors.find(text) != std::string::npos);
}

}  // namespace adverb::test
