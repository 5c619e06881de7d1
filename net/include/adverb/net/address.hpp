#pragma once

#include <adverb/runtime/detail/text_formatter.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/verbs/transport.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace adverb {

/// An address to listen at or to connect to.
///
/// `HOST:PORT` names no transport: a listener serves every transport that it can, and a connection
/// uses the best one that both ends have. `rdma://HOST:PORT`, `tcp://HOST:PORT` and `shm://NAME`
/// each require one transport, and never fall back to another. `sim://NAME` is an address inside a
/// `simulation`.
///
/// HOST is a host name, an IPv4 address, or an IPv6 address in brackets. NAME consists of up to 64
/// letters, digits, dots, dashes and underscores.
class address {
 public:
  /// Checks the syntax only, and does not resolve the host name. Ignores the case of the scheme,
  /// spaces around the address, and a trailing slash.
  /// Errors: invalid_address.
  static result<address> parse(std::string_view text);

  /// The transport that the scheme names. Empty if the address has no scheme.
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
