#pragma once

#include <adverb/runtime/detail/text_formatter.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/verbs/transport.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace adverb {

/// Where to listen or connect.
///
/// `HOST:PORT` leaves the transport open: a listener serves all that it can, and a connection gets
/// the best that both ends have. `rdma://HOST:PORT`, `tcp://HOST:PORT` and `shm://NAME` each demand
/// one, and never fall back. HOST is a name, an IPv4 address, or an IPv6 address in brackets. NAME
/// is up to 64 letters, digits, dots, dashes and underscores. `sim://NAME` is in a `simulation`.
class address {
 public:
  /// Checks the form only, and looks no name up. It ignores the case of the scheme, spaces around
  /// the address and a slash at its end.
  /// Errors: invalid_address.
  static result<address> parse(std::string_view text);

  /// Empty if the address has no scheme.
  [[nodiscard]] std::optional<adverb::transport> transport() const noexcept { return transport_; }
  /// HOST without brackets, or NAME.
  [[nodiscard]] const std::string& host() const noexcept { return host_; }
  /// 0 for an address with a NAME.
  [[nodiscard]] std::uint16_t port() const noexcept { return port_; }
  [[nodiscard]] std::string to_string() const;

  bool operator==(const address&) const = default;

 private:
  address(std::optional<adverb::transport> way, std::string_view host, std::uint16_t port)
      : transport_(way), host_(host), port_(port) {}

  std::optional<adverb::transport> transport_;
  std::string host_;
  std::uint16_t port_;
};

}  // namespace adverb

template <>
struct fmt::formatter<adverb::address> : adverb::detail::text_formatter {};
