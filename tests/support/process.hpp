#pragma once

#include <adverb/runtime/file_descriptor.hpp>

#include <sys/types.h>
#include <sys/wait.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/connection.hpp"

namespace adverb::test {

/// A program that runs beside the test's reactor. Destroying this kills it.
class process {
 public:
  /// `command` is split at spaces. A word that starts with "adverb-" is one of our programs.
  explicit process(std::string_view command, std::string_view input = "");
  process(process&& other) noexcept;
  ~process();

  [[nodiscard]] pid_t id() const noexcept { return id_; }
  void signal(int number) const;

  /// Waits for the first line on standard output, and gives it without its end.
  task<std::string> first_line();
  /// Waits for the end. Gives the exit status, or 128 plus the signal that ended it.
  task<int> finish();
  /// Blocks this thread until the end, and checks for status 0.
  void wait_for_success();

  /// What it has printed so far.
  [[nodiscard]] std::string output() const;
  [[nodiscard]] std::string errors() const;

 private:
  bool has_ended(int how = WNOHANG);

  pid_t id_ = 0;
  std::optional<int> status_;
  file_descriptor output_;
  file_descriptor errors_;
};

/// Runs `command` to its end, blocking this thread, and checks for status 0.
std::string output_of(std::string_view command);

/// Checks that `program` exits with 0 and no complaint, having printed `text`.
task<> check_succeeds(process& program, std::string text = "");
/// Checks that `program` exits with `status` and one line on standard error, which has `text`.
task<> check_fails(process& program, int status, std::string text);

struct running_server {
  process program;
  std::string address;
};

/// Starts `SAMPLE serve` on the device under test, and waits until it listens.
task<running_server> start_server(std::string_view sample, std::string_view options = "");
task<running_server> await_listening(process program);

/// Unless `options` say otherwise, it has patience for a loaded machine.
process echo_client(const std::string& address, std::string_view options = "");
/// Checks that SIGTERM ends it with status 0.
task<> stop_server(running_server& server);

}  // namespace adverb::test
