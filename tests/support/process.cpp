#include "support/process.hpp"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <iterator>
#include <sstream>

namespace adverb::test {
namespace {

std::string contents_of(const file_descriptor& file) {
  std::ifstream from_the_start{fmt::format("/proc/self/fd/{}", file.get())};
  return {std::istreambuf_iterator<char>{from_the_start}, {}};
}

}  // namespace

// Files in place of pipes, so that a program never blocks on output that nobody reads.
process::process(std::string_view command, std::string_view input)
    : output_(::memfd_create("output", MFD_CLOEXEC)),
      errors_(::memfd_create("errors", MFD_CLOEXEC)) {
  std::istringstream text{std::string{command}};
  std::vector<std::string> words{std::istream_iterator<std::string>{text}, {}};
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) {
    if (word.starts_with("adverb-")) word.insert(0, ADVERB_BIN_DIR "/");
    arguments.push_back(word.data());
  }
  arguments.push_back(nullptr);

  const file_descriptor given{::memfd_create("input", MFD_CLOEXEC)};
  REQUIRE(::pwrite(given.get(), input.data(), input.size(), 0) == std::ssize(input));
  id_ = ::fork();
  if (id_ == 0) {
    // A server must not outlive a test that the watchdog aborts.
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    ::dup2(given.get(), STDIN_FILENO);
    ::dup2(output_.get(), STDOUT_FILENO);
    ::dup2(errors_.get(), STDERR_FILENO);
    ::execvp(arguments[0], arguments.data());
    ::_exit(127);
  }
  REQUIRE(id_ > 0);
}

process::process(process&& other) noexcept
    : id_(std::exchange(other.id_, 0)),
      status_(other.status_),
      output_(std::move(other.output_)),
      errors_(std::move(other.errors_)) {}

process::~process() {
  if (id_ <= 0 || status_) return;
  ::kill(id_, SIGKILL);
  ::waitpid(id_, nullptr, 0);
}

void process::signal(int number) const {
  REQUIRE_FALSE(status_.has_value());
  REQUIRE(::kill(id_, number) == 0);
}

bool process::has_ended(int how) {
  int status = 0;
  if (!status_ && ::waitpid(id_, &status, how) == id_) {
    status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  return status_.has_value();
}

task<std::string> process::first_line() {
  while (!has_ended() && output().find('\n') == std::string::npos) must(co_await sleep_for(10ms));
  const std::string printed = output();
  REQUIRE_MESSAGE(printed.find('\n') != std::string::npos, errors());
  co_return printed.substr(0, printed.find('\n'));
}

task<int> process::finish() {
  while (!has_ended()) must(co_await sleep_for(10ms));
  co_return *status_;
}

void process::wait_for_success() {
  while (!has_ended(0)) {
  }
  CHECK_MESSAGE(status_ == 0, output(), errors());
}

std::string process::output() const { return contents_of(output_); }
std::string process::errors() const { return contents_of(errors_); }

std::string output_of(std::string_view command) {
  process program{command};
  program.wait_for_success();
  return program.output();
}

task<> check_succeeds(process& program, std::string text) {
  const int status = co_await program.finish();
  INFO("expected \"", text, "\" in: ", program.output(), program.errors());
  CHECK(status == 0);
  CHECK(program.errors().empty());
  CHECK(program.output().find(text) != std::string::npos);
}

task<> check_fails(process& program, int status, std::string text) {
  const int actual_status = co_await program.finish();
  const std::string errors = program.errors();
  INFO("expected \"", text, "\" in: ", errors);
  CHECK(actual_status == status);
  CHECK(errors.find(text) != std::string::npos);
  CHECK(std::ranges::count(errors, '\n') == 1);
}

task<running_server> start_server(std::string_view sample, std::string_view options) {
  return await_listening(
      process{fmt::format("{} serve {} {}", sample, address_under_test(), options)});
}

task<running_server> await_listening(process program) {
  constexpr std::string_view announcement = "listening on ";
  const std::string line = co_await program.first_line();
  REQUIRE_MESSAGE(line.starts_with(announcement), line);
  running_server server{std::move(program), line.substr(announcement.size())};
  co_return server;
}

process echo_client(const std::string& address, std::string_view options) {
  std::string command = fmt::format("adverb-echo send {} {}", address, options);
  if (options.find("--timeout") == std::string_view::npos) command += " --timeout 120";
  if (const auto source = usual_options().source) command += " --from " + source->ip();
  return process{command};
}

task<> stop_server(running_server& server) {
  server.program.signal(SIGTERM);
  const int status = co_await server.program.finish();
  CHECK_MESSAGE(status == 0, server.program.errors());
}

}  // namespace adverb::test
