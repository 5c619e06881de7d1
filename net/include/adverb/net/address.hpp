#pragma once

#include <adverb/runtime/result.hpp>

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace adverb {

enum class transport : std::uint8_t {
  rdma,  ///< InfiniBand, RoCE or iWARP, connected by rdma_cm.
  tcp,   ///< The built-in device over a TCP socket.
};

/// The scheme of an address, such as "rdma".
[[nodiscard]] std::string_view to_string(transport way) noexcept;

/// Where to listen or connect: `rdma://HOST:PORT` or `tcp://HOST:PORT`. HOST is a name, an IPv4
/// address, or an IPv6 address in brackets. The scheme is never fallen back from.
class address {
 public:
  /// Checks the form only, and looks no name up.
  /// Errors: invalid_address.
  static result<address> parse(std::string_view text);

  [[nodiscard]] adverb::transport transport() const noexcept { return transport_; }
  /// Without brackets.
  [[nodiscard]] const std::string& host() const noexcept { return host_; }
  [[nodiscard]] std::uint16_t port() const noexcept { return port_; }
  [[nodiscard]] std::string to_string() const;

  bool operator==(const address&) const = default;

 private:
  address(adverb::transport way, std::string host, std::uint16_t port) noexcept
      : transport_(way), host_(std::move(host)), port_(port) {}

  adverb::transport transport_;
  std::string host_;
  std::uint16_t port_;
};

}  // namespace adverb
