// CLI11 is slow to compile, so only this file includes it.

#include "common/command_line.hpp"

#include <adverb/net/address.hpp>
#include <adverb/runtime/reactor.hpp>

#include <fmt/format.h>
#include <adverb/version.hpp>

#include <CLI/CLI.hpp>

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <string_view>
#include <utility>

namespace sample {
namespace {

constexpr int exit_bad_argument = 2;

struct size_unit {
  std::string_view name;
  unsigned shift;
};

constexpr std::array<size_unit, 7> units{
    {{"", 0}, {"k", 10}, {"kib", 10}, {"m", 20}, {"mib", 20}, {"g", 30}, {"gib", 30}}};

[[noreturn]] void refuse(const std::string& name, std::string_view text, std::string_view wanted) {
  throw CLI::ValidationError{name, fmt::format("{:?} is not {}", text, wanted)};
}

/// Stricter than CLI11, which takes -1 for the largest unsigned number and 010 for 8.
template <class Number>
std::optional<Number> number_within(std::string_view text, Number least, Number most) {
  Number number{};
  const auto [end, problem] = std::from_chars(text.begin(), text.end(), number);
  if (problem == std::errc{} && end == text.end() && number >= least && number <= most) {
    return number;
  }
  return std::nullopt;
}

/// Stricter than CLI11 here too, which takes a unit with no number.
std::optional<std::uint64_t> size_within(const std::string& text, std::uint64_t limit) {
  const std::size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
  const std::string unit = CLI::detail::to_lower(text.substr(digits));
  const auto* const known = std::ranges::find(units, unit, &size_unit::name);
  if (known == units.end()) return std::nullopt;
  const auto count = number_within<std::uint64_t>(text.substr(0, digits), 0, limit >> known->shift);
  if (!count) return std::nullopt;
  return *count << known->shift;
}

std::string with_default(const std::string& help, std::uint64_t value, std::uint64_t limit) {
  return value > limit ? help : fmt::format("{} (default {})", help, value);
}

CLI::Option& add_address(CLI::App& parser, std::string& address) {
  const auto check = [](const std::string& text) {
    const auto parsed = adverb::address::parse(text);
    return parsed ? std::string{} : parsed.error().message();
  };
  return *parser
              .add_option("ADDRESS", address,
                          "HOST:PORT for the best transport, or rdma://HOST:PORT, tcp://HOST:PORT "
                          "or shm://NAME")
              ->type_name("")
              ->check(check);
}

}  // namespace

command& command::flag(const std::string& name, bool& value, const std::string& help) {
  parser_.add_flag(name, value, help);
  return *this;
}

command& command::choice(const std::string& name, std::string& value,
                         const std::vector<std::string>& choices, const std::string& help) {
  parser_.add_option(name, value, help)
      ->check(CLI::IsMember(choices))
      ->required(value.empty())
      ->capture_default_str();
  return *this;
}

command& command::choice(const std::string& name, std::optional<std::string>& value,
                         const std::vector<std::string>& choices, const std::string& help) {
  const auto store = [&value](const std::string& text) { value = text; };
  parser_.add_option_function<std::string>(name, store, help)->check(CLI::IsMember(choices));
  return *this;
}

command& command::count(const std::string& name, std::uint64_t& value, const std::string& help,
                        std::uint64_t limit) {
  const auto store = [name, limit, &value](const std::string& text) {
    const auto number = number_within<std::uint64_t>(text, 1, limit);
    if (!number) refuse(name, text, fmt::format("a whole number from 1 to {}", limit));
    value = *number;
  };
  parser_.add_option_function<std::string>(name, store, with_default(help, value, limit))
      ->type_name("N");
  return *this;
}

command& command::size(const std::string& name, std::uint64_t& value, std::uint64_t limit,
                       const std::string& help) {
  const auto store = [name, limit, &value](const std::string& text) {
    const auto number = size_within(text, limit);
    if (!number) {
      refuse(name, text, fmt::format("a size from 0 to {} bytes, such as 100, 4k or 1MiB", limit));
    }
    value = *number;
  };
  parser_.add_option_function<std::string>(name, store, with_default(help, value, limit))
      ->type_name("BYTES");
  return *this;
}

command& command::seconds(const std::string& name, adverb::duration& value,
                          const std::string& help) {
  using fractional_seconds = std::chrono::duration<double>;
  const auto store = [name, &value](const std::string& text) {
    const auto number = number_within(text, 0.001, 86400.0);
    if (!number) refuse(name, text, "a number of seconds from 0.001 to 86400");
    value = std::chrono::round<adverb::duration>(fractional_seconds{*number});
  };
  const std::string full_help =
      fmt::format("{} (default {})", help, fractional_seconds{value}.count());
  parser_.add_option_function<std::string>(name, store, full_help)->type_name("SECONDS");
  return *this;
}

command& command::ip(const std::string& name, std::optional<adverb::socket_address>& value,
                     const std::string& help) {
  const auto store = [name, &value](const std::string& text) {
    const auto parsed = adverb::socket_address::parse(text);
    if (!parsed) refuse(name, text, "an IPv4 or IPv6 address");
    value = *parsed;
  };
  parser_.add_option_function<std::string>(name, store, help)->type_name("LOCAL_IP");
  return *this;
}

command& command::tcp_address(const std::string& name, std::optional<adverb::socket_address>& value,
                              const std::string& help) {
  const auto store = [name, &value](const std::string& text) {
    const auto where = adverb::address::parse(text);
    if (!where || where->transport()) refuse(name, text, "HOST:PORT");
    const auto parsed = adverb::socket_address::parse(
        where->host() == "localhost" ? "127.0.0.1" : where->host(), where->port());
    if (!parsed) refuse(name, where->host(), "an IP address or localhost");
    value = *parsed;
  };
  parser_.add_option_function<std::string>(name, store, help)->type_name("HOST:PORT");
  return *this;
}

command& command::word(const std::string& name, std::optional<std::string>& value,
                       const std::string& help) {
  const auto store = [&value](const std::string& text) { value = text; };
  parser_.add_option_function<std::string>(name, store, help)->type_name("");
  return *this;
}

command& command::required_word(const std::string& name, std::optional<std::string>& value,
                                const std::string& help) {
  word(name, value, help);
  parser_.get_option(name)->required();
  return *this;
}

void refuse_argument(const std::string& name, const std::string& why) {
  throw CLI::ValidationError{name, why};
}

command_line::command_line(const std::string& name, const std::string& description)
    : parser_(std::make_unique<CLI::App>(description, name)) {
  parser_->set_version_flag("--version", name + " " ADVERB_VERSION);
  // Not 1 to 1: CLI11 would then answer a misspelt command with "a subcommand is required".
  parser_->require_subcommand(0, 1);
}

command_line::~command_line() = default;

command command_line::add_command(const std::string& name, const std::string& help, action work) {
  return add_plain_command(name, help, [work = std::move(work)](const std::string& address) {
    adverb::reactor{}.run(work(address));
  });
}

command command_line::add_plain_command(const std::string& name, const std::string& help,
                                        std::function<void(const std::string&)> work) {
  has_commands_ = true;
  CLI::App& parser = *parser_->add_subcommand(name, help);
  add_address(parser, address_).required();
  parser.callback([this, work = std::move(work)] { work(address_); });
  return command{parser};
}

command command_line::set_only_command(action work) {
  add_address(*parser_, address_);
  parser_->callback([this, work = std::move(work)] { adverb::reactor{}.run(work(address_)); });
  return command{*parser_};
}

int command_line::run(int argc, const char* const* argv) {
  try {
    parser_->parse(argc, argv);
    if (has_commands_ && parser_->get_subcommands().empty()) throw CLI::RequiredError{"A command"};
    return EXIT_SUCCESS;
  } catch (const CLI::Success& help_or_version) {
    return parser_->exit(help_or_version);
  } catch (const CLI::ParseError& problem) {
    fmt::print(stderr, "{}: {} (see --help)\n", parser_->get_name(), problem.what());
    return exit_bad_argument;
  } catch (const std::exception& failure) {
    fmt::print(stderr, "{}: {}\n", parser_->get_name(), failure.what());
    return EXIT_FAILURE;
  }
}

}  // namespace sample
