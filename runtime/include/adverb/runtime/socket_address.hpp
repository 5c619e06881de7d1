#pragma once

#include <adverb/runtime/detail/text_formatter.hpp>
#include <adverb/runtime/result.hpp>

#include <fmt/format.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace adverb {

/// An IPv4 or IPv6 address with a port. It is trivially copyable, and never holds a host name.
class socket_address {
 public:
  /// 0.0.0.0, port 0.
  socket_address() noexcept;
  /// `native` must be the start of a `sockaddr_in` or a `sockaddr_in6`.
  explicit socket_address(const sockaddr& native) noexcept;

  /// Parses a numeric address, such as "10.0.0.1", "::1" or "fe80::1%eth0". Leading and trailing
  /// spaces are ignored.
  /// Errors: invalid_address.
  static result<socket_address> parse(std::string_view ip, std::uint16_t port = 0);

  [[nodiscard]] std::string ip() const;
  [[nodiscard]] std::uint16_t port() const noexcept;
  [[nodiscard]] socket_address with_port(std::uint16_t port) const noexcept;
  [[nodiscard]] bool is_ipv6() const noexcept { return storage_.sin6_family == AF_INET6; }
  [[nodiscard]] bool is_loopback() const noexcept;
  /// Formats the address and port, as in "10.0.0.1:7471" or "[::1]:7471".
  [[nodiscard]] std::string to_string() const;

  [[nodiscard]] const sockaddr* native_handle() const noexcept;
  [[nodiscard]] socklen_t native_size() const noexcept;

  friend bool operator==(const socket_address& left, const socket_address& right) noexcept;

 private:
  sockaddr_in6 storage_{};
};

}  // namespace adverb

template <>
struct fmt::formatter<adverb::socket_address> : adverb::detail::text_formatter {};
