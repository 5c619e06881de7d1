#include <adverb/runtime/internal/trim.hpp>
#include <adverb/verbs/internal/fabric_settings.hpp>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>

namespace adverb::detail {
namespace {

/// One setting as text, and where it came from.
struct setting {
  setting(std::string_view option_name, std::string_view option, const char* variable)
      : name(option.empty() ? variable : option_name),
        text(option.empty() ? environment_variable(variable) : option) {}

  [[nodiscard]] std::string origin() const { return fmt::format("{} is {:?}", name, text); }
  [[nodiscard]] error invalid(std::string_view remedy) const {
    return error{errc::invalid_argument}.with_cause(origin()).with_remedy(remedy);
  }

  std::string_view name;
  std::string_view text;
};

/// In decimal, or after "0x" in hexadecimal.
template <class Number>
std::optional<Number> parse_number(std::string_view text, unsigned least, unsigned most) noexcept {
  const bool hexadecimal = text.starts_with("0x") || text.starts_with("0X");
  if (hexadecimal) text.remove_prefix(2);
  unsigned number = 0;
  const auto [end, failure] =
      std::from_chars(text.begin(), text.end(), number, hexadecimal ? 16 : 10);
  if (failure != std::errc{} || end != text.end() || number < least || number > most) return {};
  return static_cast<Number>(number);
}

/// Leaves `value` empty if neither the option nor the variable is set.
template <class Number>
result<void> read_number(std::optional<Number>& value, const setting& given, unsigned least,
                         unsigned most) {
  if (given.text.empty()) return {};
  value = parse_number<Number>(given.text, least, most);
  if (value) return {};
  return given.invalid(fmt::format("give a number from {} to {}", least, most));
}

result<void> read_ports(fabric_settings& into, const setting& given) {
  for (const std::string_view name : split_list(given.text)) {
    const std::size_t colon = name.find(':');
    fabric_settings::port_name port{std::string{name.substr(0, colon)}};
    if (colon != std::string_view::npos)
      port.port = parse_number<std::uint8_t>(name.substr(colon + 1), 1, 255);
    if (port.device.empty() || (colon != std::string_view::npos && !port.port)) {
      return given.invalid(
          "write DEVICE or DEVICE:PORT with commas between, as in mlx5_0:1,mlx5_1");
    }
    into.ports.push_back(std::move(port));
    into.ports_origin = given.origin();
  }
  return {};
}

result<void> read_gid(fabric_settings& into, const setting& given) {
  if (given.text.empty()) return {};
  into.gid_origin = given.origin();
  into.gid_index = parse_number<std::uint8_t>(given.text, 0, 255);
  if (into.gid_index) return {};

  const std::size_t slash = given.text.find('/');
  if (const result<socket_address> ip = socket_address::parse(given.text.substr(0, slash))) {
    const unsigned all = ip->is_ipv6() ? 128 : 32;
    const std::optional<unsigned> bits =
        slash == std::string_view::npos
            ? all
            : parse_number<unsigned>(given.text.substr(slash + 1), 0, all);
    if (bits) into.gid_subnet = subnet{gid_of(*ip), 128 - all + *bits};
  }
  if (into.gid_subnet) return {};
  return given.invalid("give an index from 0 to 255, an IP address, or a subnet like 10.1.0.0/16");
}

result<void> read_transports(fabric_settings& into, const setting& given) {
  static constexpr std::array known{transport::rdma, transport::shm, transport::tcp};
  for (const std::string_view name : split_list(given.text)) {
    const auto* const found =
        std::ranges::find(known, name, [](transport way) { return to_string(way); });
    if (found == known.end()) return given.invalid("use rdma, shm and tcp, with commas between");
    into.transports.insert(*found);
  }
  return {};
}

result<void> read_disabled(fabric_settings& into, const setting& given) {
  for (const std::string_view name : split_list(given.text)) {
    if (name != "direct" && name != "identity") {
      return given.invalid("use direct and identity, with commas between");
    }
    (name == "direct" ? into.sets_up_directly : into.checks_identity) = false;
  }
  return {};
}

template <class Number>
std::string text_of(const std::optional<Number>& option) {
  return option ? std::to_string(*option) : "";
}

}  // namespace

std::string_view environment_variable(const char* name) noexcept {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): adverb never changes the environment.
  const char* const value = std::getenv(name);
  return trim(value != nullptr ? value : "");
}

std::vector<std::string_view> split_list(std::string_view list) {
  std::vector<std::string_view> names;
  for (std::size_t start = 0; !list.empty() && start <= list.size();) {
    const std::size_t end = std::min(list.find(',', start), list.size());
    names.push_back(trim(list.substr(start, end - start)));
    start = end + 1;
  }
  return names;
}

result<fabric_settings> fabric_settings::from(const queue_pair_options& options) {
  fabric_settings made{.transports = options.transports,
                       .transports_are_an_option = !options.transports.empty()};
  const std::string pkey_option = text_of(options.pkey);
  const setting key{"pkey", pkey_option, "ADVERB_PKEY"};
  std::optional<std::uint8_t> level;
  for (const result<void>& read :
       {read_ports(made, {"devices", trim(options.devices), "ADVERB_DEVICES"}),
        read_gid(made, {"gid", trim(options.gid), "ADVERB_GID"}),
        read_number(made.pkey, key, 1, 0xffff),
        read_number(made.traffic_class,
                    {"type_of_service", text_of(options.type_of_service), "ADVERB_TYPE_OF_SERVICE"},
                    0, 255),
        read_number(level,
                    {"service_level", text_of(options.service_level), "ADVERB_SERVICE_LEVEL"}, 0,
                    15),
        read_disabled(made, {"", "", "ADVERB_CONNECT_DISABLE"}),
        made.transports_are_an_option ? result<void>{}
                                      : read_transports(made, {"", "", "ADVERB_TRANSPORTS"})}) {
    if (!read) return read.error();
  }
  if (made.pkey) made.pkey_origin = key.origin();
  made.service_level = level.value_or(0);
  return made;
}

bool fabric_settings::allows(std::string_view device, std::uint8_t port) const noexcept {
  return ports.empty() || std::ranges::any_of(ports, [&](const port_name& each) {
           return each.matches(device, port);
         });
}

std::string fabric_settings::explain_ban() const {
  return fmt::format("{} does not allow it",
                     transports_are_an_option ? "the option transports" : "ADVERB_TRANSPORTS");
}

}  // namespace adverb::detail
