#pragma once

#include <adverb/net/shared_secret.hpp>
#include <adverb/runtime/clock.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/runtime/socket_address.hpp>
#include <adverb/runtime/task.hpp>
#include <adverb/verbs/transport.hpp>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/cores.hpp"

// NOLINTBEGIN(readability-identifier-naming): these are CLI11's.
namespace CLI {
class App;
}
// NOLINTEND(readability-identifier-naming)

namespace sample {

/// One command of a program, such as `serve`. An option's default is the initial value of its
/// variable. An initial number outside the option's range means that there is no default.
class command {
 public:
  explicit command(CLI::App& parser) noexcept : parser_(parser) {}

  command& flag(const std::string& name, bool& value, const std::string& help);
  /// One of `choices`.
  command& choice(const std::string& name, std::string& value,
                  const std::vector<std::string>& choices, const std::string& help);
  command& choice(const std::string& name, std::optional<std::string>& value,
                  const std::vector<std::string>& choices, const std::string& help);
  /// A number from 1 to `limit`.
  command& count(const std::string& name, std::uint64_t& value, const std::string& help,
                 std::uint64_t limit = UINT64_MAX);
  /// A size in bytes, such as 100, 4k, 4 kB or 1MiB. Every unit is a power of 1024.
  command& size(const std::string& name, std::uint64_t& value, std::uint64_t limit,
                const std::string& help);
  /// A time of at least a millisecond. Longer than a century, or "inf", counts as a century.
  command& seconds(const std::string& name, adverb::duration& value, const std::string& help);
  command& ip(const std::string& name, std::optional<adverb::socket_address>& value,
              const std::string& help);
  /// An IP address option that may be given several times.
  command& ips(const std::string& name, std::vector<adverb::socket_address>& values,
               const std::string& help);
  /// Any number of further addresses after ADDRESS.
  command& more_addresses(std::vector<std::string>& values, const std::string& help);
  /// Replaces the help for ADDRESS, for a command that accepts only some kinds of address.
  command& describe_address(const std::string& help);
  /// ADDRESS may also be HOST:PORT after `prefix`, such as "other://".
  command& allow_scheme(const std::string& prefix, const std::string& help);
  /// `--secret-file`.
  command& secret_file(std::optional<adverb::shared_secret>& value);
  /// `--cores` and `--cpus`.
  command& cores(core_options& value, const std::string& help);

  /// HOST:PORT, where HOST is an IP address or localhost. The scheme of `way` may precede it.
  command& ip_and_port(const std::string& name, std::optional<adverb::socket_address>& value,
                       adverb::transport way, const std::string& help);
  /// Any text. It is an option if `name` starts with a dash, and otherwise a positional argument.
  command& word(const std::string& name, std::optional<std::string>& value,
                const std::string& help);
  command& required_word(const std::string& name, std::optional<std::string>& value,
                         const std::string& help);
  /// An option whose value is the name of a file.
  command& path(const std::string& name, std::optional<std::string>& value,
                const std::string& help);
  /// An option that may be given several times.
  command& words(const std::string& name, std::vector<std::string>& values,
                 const std::string& help);

 private:
  CLI::App& parser_;
};

/// Reports a bad argument that a command finds after parsing, by throwing. The exit status is 2.
[[noreturn]] void refuse_argument(const std::string& name, const std::string& why);

/// A program that is called as `NAME COMMAND ADDRESS [OPTION...]`.
class command_line {
 public:
  /// Runs a command, given its ADDRESS. An error or an exception ends the program with status 1.
  using action = std::function<adverb::task<adverb::result<void>>(std::string address)>;

  command_line(const std::string& name, const std::string& description);
  ~command_line();

  command add_command(const std::string& name, const std::string& help, action work);
  /// Adds a command that creates its own reactor. `work` reports failure by throwing.
  command add_plain_command(const std::string& name, const std::string& help,
                            std::function<void(const std::string&)> work);
  /// For a program that is called as `NAME [ADDRESS] [OPTION...]`.
  command set_only_command(action work);

  /// Parses the arguments, and runs the chosen command on a reactor.
  /// Returns: the exit status. It is 0 on success, 1 if the command failed or its output could not
  /// be written, and 2 for a bad argument. With 1 or 2, one line is printed to standard error.
  int run(int argc, const char* const* argv);

 private:
  std::unique_ptr<CLI::App> parser_;
  std::string address_;
  bool has_commands_ = false;
};

}  // namespace sample
