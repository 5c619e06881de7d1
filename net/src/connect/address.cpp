#include <adverb/net/address.hpp>
#include <adverb/runtime/internal/trim.hpp>
#include <adverb/runtime/socket_address.hpp>

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

namespace adverb {
namespace {

constexpr std::array transports{transport::rdma, transport::shm, transport::tcp, transport::sim};
constexpr std::size_t longest_shm_name = 64;
constexpr std::size_t longest_address = 300;

std::optional<std::uint16_t> parse_port(std::string_view text) noexcept {
  std::uint16_t port = 0;
  const auto [end, failure] = std::from_chars(text.begin(), text.end(), port);
  if (failure != std::errc{} || end != text.end()) return std::nullopt;
  return port;
}

bool goes_by_name(std::optional<transport> way) noexcept {
  return way == transport::shm || way == transport::sim;
}

bool is_name(std::string_view text) {
  return std::ranges::all_of(text, [](char letter) {
    return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
           (letter >= '0' && letter <= '9') || letter == '-' || letter == '.' || letter == '_';
  });
}

std::optional<transport> parse_scheme(std::string_view scheme) noexcept {
  const auto to_lower = [](char letter) {
    return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  };
  for (const transport each : transports) {
    if (std::ranges::equal(scheme, to_string(each), {}, to_lower)) return each;
  }
  return std::nullopt;
}

/// Empty if there is none. Looking a zone up can fail for a shortage.
result<std::string_view> fault_in_ipv6(std::string_view host) {
  using namespace std::string_view_literals;
  const result<socket_address> bare = socket_address::parse(host.substr(0, host.find('%')));
  if (!bare || !bare->is_ipv6() || host != detail::trim(host)) {
    return "has no IPv6 address in its brackets"sv;
  }
  const result<socket_address> zoned = socket_address::parse(host);
  if (zoned == errc::out_of_resources) return zoned.error();
  return zoned ? ""sv : "has a zone that is no interface, or that needs a link-local address"sv;
}

bool is_name_or_ipv4(std::string_view host) {
  // The resolver would take "10.1" or "0x7f.1" as IPv4, but no name ends in a number.
  const std::string_view last_label = host.substr(host.rfind('.') + 1);
  if (!last_label.empty() && last_label.find_first_not_of("0123456789") == std::string_view::npos) {
    return is_name(host) && socket_address::parse(host).has_value();
  }
  return is_name(host);
}

}  // namespace

result<address> address::parse(std::string_view text) {
  text = detail::trim(text);
  if (text.size() > longest_address) {
    return error{errc::invalid_address}.with_cause("it has {} characters, and may have {}",
                                                   text.size(), longest_address);
  }
  const auto invalid = [text](std::string_view fault) {
    return error{errc::invalid_address}
        .with_cause("{:?} {}", text, fault)
        .with_remedy("write HOST:PORT, rdma://HOST:PORT, tcp://HOST:PORT or shm://NAME");
  };
  std::optional<adverb::transport> way;
  std::string_view rest = text;
  if (const std::size_t scheme_end = text.find("://"); scheme_end != std::string_view::npos) {
    way = parse_scheme(text.substr(0, scheme_end));
    if (!way) return invalid("has an unknown scheme");
    rest.remove_prefix(scheme_end + 3);
  }
  if (rest.ends_with('/')) rest.remove_suffix(1);
  if (goes_by_name(way)) {
    if (!rest.empty() && rest.size() <= longest_shm_name && is_name(rest))
      return address{way, rest, 0};
    return invalid("needs a name of 1 to 64 letters, digits, dots, dashes and underscores");
  }

  const std::size_t colon = rest.rfind(':');
  if (colon == std::string_view::npos || rest.ends_with(']')) return invalid("has no port");
  const std::optional<std::uint16_t> port = parse_port(rest.substr(colon + 1));
  if (!port) return invalid("needs a port from 0 to 65535");

  std::string_view host = rest.substr(0, colon);
  if (host.empty()) return invalid("has no host");
  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
    const result<std::string_view> fault = fault_in_ipv6(host);
    if (!fault) return fault.error();
    if (!fault->empty()) return invalid(*fault);
  } else if (host.find(':') != std::string_view::npos) {
    return invalid("needs brackets around an IPv6 address");
  } else if (!is_name_or_ipv4(host)) {
    return invalid("has a host that is neither a name nor an IPv4 address");
  }
  return address{way, host, *port};
}

std::string address::to_string() const {
  const std::string scheme = transport_ ? fmt::format("{}://", adverb::to_string(*transport_)) : "";
  if (goes_by_name(transport_)) return scheme + host_;
  if (host_.find(':') != std::string::npos) return fmt::format("{}[{}]:{}", scheme, host_, port_);
  return fmt::format("{}{}:{}", scheme, host_, port_);
}

}  // namespace adverb
