// CLI11 is slow to compile, so only this file includes it.

#include "common/command_line.hpp"

#include <adverb/net/address.hpp>
#include <adverb/runtime/log.hpp>
#include <adverb/runtime/reactor.hpp>

#include <fmt/format.h>
#include <adverb/version.hpp>

#include <fcntl.h>
#include <unistd.h>
#include <CLI/CLI.hpp>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <string_view>
#include <utility>

#include "common/output.hpp"

namespace sample {
namespace {

constexpr int exit_bad_argument = 2;
constexpr std::uint64_t most_cores = 1024;
constexpr std::size_t last_cpu = 8191;
/// Effectively forever, but still safe to add to the time of any clock.
constexpr std::chrono::years longest_time{100};

[[noreturn]] void refuse(const std::string& name, std::string_view text, std::string_view wanted) {
  throw CLI::ValidationError{name, fmt::format("{:?} is not {}", text, wanted)};
}

/// Stricter than CLI11, which reads -1 as the largest unsigned number and 010 as 8.
std::optional<std::uint64_t> number_within(const std::string& typed, std::uint64_t least,
                                           std::uint64_t most) {
  const std::string text = CLI::detail::trim_copy(typed);
  const char* const text_end = text.data() + text.size();
  std::uint64_t number = 0;
  const auto [end, problem] = std::from_chars(text.data(), text_end, number);
  if (problem == std::errc{} && end == text_end && number >= least && number <= most) return number;
  return std::nullopt;
}

/// Returns the base 2 logarithm of a lower-case unit, such as 10 for "kib".
std::optional<std::size_t> shift_of(std::string_view unit) {
  if (unit.empty() || unit == "b") return 0;
  const std::size_t prefix = std::string_view{"kmgt"}.find(unit.front());
  const std::string_view rest = unit.substr(1);
  if (prefix == std::string_view::npos ||
      !(rest.empty() || rest == "b" || rest == "i" || rest == "ib")) {
    return std::nullopt;
  }
  return 10 * (prefix + 1);
}

/// Stricter than CLI11, which accepts a unit without a number.
std::optional<std::uint64_t> size_within(const std::string& typed, std::uint64_t limit) {
  const std::string text = CLI::detail::to_lower(CLI::detail::trim_copy(typed));
  const std::size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
  const auto shift = shift_of(CLI::detail::trim_copy(text.substr(digits)));
  if (!shift) return std::nullopt;
  const auto count = number_within(text.substr(0, digits), 0, limit >> *shift);
  if (!count) return std::nullopt;
  return *count << *shift;
}

/// Parses a list such as "0,2-3".
std::optional<std::vector<std::size_t>> cpus_in(const std::string& text) {
  std::vector<std::size_t> cpus;
  for (const std::string& range : CLI::detail::split(text, ',')) {
    const std::size_t dash = range.find('-');
    const auto first = number_within(range.substr(0, dash), 0, last_cpu);
    if (!first) return std::nullopt;
    const auto last =
        dash == std::string::npos ? first : number_within(range.substr(dash + 1), *first, last_cpu);
    if (!last) return std::nullopt;
    for (std::size_t cpu = *first; cpu <= *last; ++cpu) cpus.push_back(cpu);
  }
  return cpus;
}

/// If a standard stream is closed, the reactor's first descriptor would get its number. This opens
/// /dev/null there in the wrong direction, so that using the stream still fails.
void occupy_closed_streams() noexcept {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(fd, F_GETFD) < 0) ::open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
}

std::string with_default(const std::string& help, std::uint64_t value, std::uint64_t limit) {
  return value > limit ? help : fmt::format("{} (default {})", help, value);
}

std::string fault_of_address(const std::string& text) {
  const auto parsed = adverb::address::parse(text);
  return parsed ? std::string{} : parsed.error().message();
}

adverb::socket_address ip_in(const std::string& name, const std::string& text) {
  const auto parsed = adverb::socket_address::parse(CLI::detail::trim_copy(text));
  if (!parsed) refuse(name, text, "an IPv4 or IPv6 address");
  return *parsed;
}

CLI::Option& add_address(CLI::App& parser, std::string& address) {
  return *parser
              .add_option("ADDRESS", address,
                          "HOST:PORT for the best transport, or rdma://HOST:PORT, tcp://HOST:PORT "
                          "or shm://NAME")
              ->type_name("")
              ->check(fault_of_address);
}

}  // namespace

command& command::flag(const std::string& name, bool& value, const std::string& help) {
  parser_.add_flag(name, value, help);
  return *this;
}

command& command::choice(const std::string& name, std::string& value,
                         const std::vector<std::string>& choices, const std::string& help) {
  parser_.add_option(name, value, help)->check(CLI::IsMember(choices))->capture_default_str();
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
    const auto number = number_within(text, 1, limit);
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
    const std::string trimmed = CLI::detail::trim_copy(text);
    char* end = nullptr;
    // Unlike from_chars, strtod returns infinity for a number that is too large.
    const double number = std::strtod(trimmed.c_str(), &end);
    if (*end != '\0' || std::isnan(number) || number < 0.001) {
      refuse(name, text, "a number of seconds from 0.001 on");
    }
    value = std::chrono::round<adverb::duration>(
        std::min<fractional_seconds>(fractional_seconds{number}, longest_time));
  };
  const std::string full_help =
      fmt::format("{} (default {})", help, fractional_seconds{value}.count());
  parser_.add_option_function<std::string>(name, store, full_help)->type_name("SECONDS");
  return *this;
}

command& command::ip(const std::string& name, std::optional<adverb::socket_address>& value,
                     const std::string& help) {
  const auto store = [name, &value](const std::string& text) { value = ip_in(name, text); };
  parser_.add_option_function<std::string>(name, store, help)->type_name("LOCAL_IP");
  return *this;
}

command& command::ips(const std::string& name, std::vector<adverb::socket_address>& values,
                      const std::string& help) {
  const auto store = [name, &values](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) values.push_back(ip_in(name, text));
  };
  parser_.add_option_function<std::vector<std::string>>(name, store, help)
      ->type_name("LOCAL_IP")
      ->allow_extra_args(false);
  return *this;
}

command& command::more_addresses(std::vector<std::string>& values, const std::string& help) {
  parser_.add_option("MORE", values, help)->type_name("")->check(fault_of_address);
  return *this;
}

command& command::describe_address(const std::string& help) {
  parser_.get_option("ADDRESS")->description(help);
  return *this;
}

command& command::allow_scheme(const std::string& prefix, const std::string& help) {
  CLI::Option& option = *parser_.get_option("ADDRESS");
  option.description(fmt::format("{}; or {}HOST:PORT {}", option.get_description(), prefix, help));
  option.get_validator(0)->operation([prefix](const std::string& text) {
    if (!text.starts_with(prefix)) return fault_of_address(text);
    const auto rest = adverb::address::parse(text.substr(prefix.size()));
    if (rest && !rest->transport()) return std::string{};
    return fmt::format("{:?} is not {}HOST:PORT", text, prefix);
  });
  return *this;
}

command& command::secret_file(std::optional<adverb::shared_secret>& value) {
  const auto store = [&value](const std::string& path) {
    const auto secret = adverb::shared_secret::from_file(path);
    if (!secret) refuse_argument("--secret-file", secret.error().message());
    value = *secret;
  };
  parser_
      .add_option_function<std::string>("--secret-file", store,
                                        "Talk only to a peer that has the secret in this file")
      ->type_name("PATH");
  return *this;
}

command& command::cores(core_options& value, const std::string& help) {
  count("--cores", value.count, help + "; by default 1, or one for each of --cpus", most_cores);
  const auto store = [&value](const std::string& text) {
    const auto cpus = cpus_in(text);
    if (!cpus) refuse("--cpus", text, "a list of CPUs, such as 0,2-3");
    value.cpus = *cpus;
  };
  parser_
      .add_option_function<std::string>("--cpus", store,
                                        "The CPUs to pin them to, in turn, such as 0,2-3")
      ->type_name("LIST");
  return *this;
}

command& command::ip_and_port(const std::string& name, std::optional<adverb::socket_address>& value,
                              adverb::transport way, const std::string& help) {
  const auto store = [name, way, &value](const std::string& text) {
    const auto where = adverb::address::parse(text);
    if (!where || where->transport().value_or(way) != way) refuse(name, text, "HOST:PORT");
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
  parser_.add_option_function<std::string>(name, store, help)
      ->type_name(name.starts_with('-') ? "TEXT" : "");
  return *this;
}

command& command::required_word(const std::string& name, std::optional<std::string>& value,
                                const std::string& help) {
  word(name, value, help);
  parser_.get_option(name)->required();
  return *this;
}

command& command::path(const std::string& name, std::optional<std::string>& value,
                       const std::string& help) {
  word(name, value, help);
  parser_.get_option(name)->type_name("PATH");
  return *this;
}

command& command::words(const std::string& name, std::vector<std::string>& values,
                        const std::string& help) {
  parser_.add_option(name, values, help)->type_name("TEXT")->allow_extra_args(false);
  return *this;
}

void refuse_argument(const std::string& name, const std::string& why) {
  throw CLI::ValidationError{name, why};
}

command_line::command_line(const std::string& name, const std::string& description)
    : parser_(std::make_unique<CLI::App>(description, name)) {
  parser_->set_version_flag("--version", name + " " ADVERB_VERSION);
  // With a minimum of 1, CLI11 would report a misspelt command as "a subcommand is required".
  parser_->require_subcommand(0, 1);
}

command_line::~command_line() = default;

command command_line::add_command(const std::string& name, const std::string& help, action work) {
  return add_plain_command(name, help, [work = std::move(work)](const std::string& address) {
    adverb::reactor{}.run(work(address)).value();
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
  parser_->callback(
      [this, work = std::move(work)] { adverb::reactor{}.run(work(address_)).value(); });
  return command{*parser_};
}

int command_line::run(int argc, const char* const* argv) {
  occupy_closed_streams();
  try {
    adverb::set_log_hook([](const adverb::error& failure) { log("{}", failure); });
    try {
      parser_->parse(argc, argv);
      if (has_commands_ && parser_->get_subcommands().empty())
        throw CLI::RequiredError{"A command"};
    } catch (const CLI::Success& help_or_version) {
      parser_->exit(help_or_version);
    }
    flush_output();
    return EXIT_SUCCESS;
  } catch (const CLI::ParseError& problem) {
    log("{}: {} (see --help)", parser_->get_name(), problem.what());
    return exit_bad_argument;
  } catch (const std::exception& failure) {
    log("{}: {}", parser_->get_name(), failure.what());
    return EXIT_FAILURE;
  }
}

}  // namespace sample
