#include <adverb/runtime/detail/expects.hpp>
#include <adverb/runtime/internal/shortage.hpp>
#include <adverb/runtime/internal/trim.hpp>
#include <adverb/runtime/socket_address.hpp>

#include <arpa/inet.h>
#include <netdb.h>

#include <array>
#include <cstring>

namespace adverb {

socket_address::socket_address() noexcept { storage_.sin6_family = AF_INET; }

socket_address::socket_address(const sockaddr& native) noexcept {
  detail::expects(native.sa_family == AF_INET || native.sa_family == AF_INET6,
                  "a socket_address is IPv4 or IPv6");
  storage_.sin6_family = native.sa_family;
  // An IPv4 address ends in padding, which must not make two equal addresses differ.
  std::memcpy(&storage_, &native, is_ipv6() ? sizeof storage_ : offsetof(sockaddr_in, sin_zero));
}

result<socket_address> socket_address::parse(std::string_view ip, std::uint16_t port) {
  ip = detail::trim(ip);
  const std::string text{ip};
  const addrinfo hints{.ai_flags = AI_NUMERICHOST};
  addrinfo* found = nullptr;
  // getaddrinfo knows IPv6 zones, but alone would also take "10.1" and "010.0.0.1" for IPv4.
  in_addr ipv4{};
  const bool plausible =
      ip.find('\0') == std::string_view::npos &&
      (ip.find(':') != std::string_view::npos || ::inet_pton(AF_INET, text.c_str(), &ipv4) == 1);
  if (!plausible || ::getaddrinfo(text.c_str(), nullptr, &hints, &found) != 0) {
    // Looking a zone up takes a socket.
    if (plausible && ip.find('%') != std::string_view::npos) {
      if (const result<void> room = detail::shortage::check_descriptors(); !room)
        return room.error();
    }
    return error{errc::invalid_address}.with_cause("{:?} is not an IPv4 or IPv6 address", ip);
  }
  const socket_address address{*found->ai_addr};
  ::freeaddrinfo(found);
  return address.with_port(port);
}

std::string socket_address::ip() const {
  std::array<char, NI_MAXHOST> text{};
  ::getnameinfo(native_handle(), native_size(), text.data(), text.size(), nullptr, 0,
                NI_NUMERICHOST);
  return text.data();
}

// Both families keep the port in the same place.
std::uint16_t socket_address::port() const noexcept { return ntohs(storage_.sin6_port); }

socket_address socket_address::with_port(std::uint16_t port) const noexcept {
  socket_address changed = *this;
  changed.storage_.sin6_port = htons(port);
  return changed;
}

bool socket_address::is_loopback() const noexcept {
  const in6_addr& ipv6 = storage_.sin6_addr;
  if (is_ipv6()) {
    return IN6_IS_ADDR_LOOPBACK(&ipv6) ||
           (IN6_IS_ADDR_V4MAPPED(&ipv6) && ipv6.s6_addr[12] == IN_LOOPBACKNET);
  }
  sockaddr_in ipv4{};
  std::memcpy(&ipv4, &storage_, sizeof ipv4);
  return ntohl(ipv4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

std::string socket_address::to_string() const {
  return is_ipv6() ? fmt::format("[{}]:{}", ip(), port()) : fmt::format("{}:{}", ip(), port());
}

const sockaddr* socket_address::native_handle() const noexcept {
  return reinterpret_cast<const sockaddr*>(&storage_);
}

socklen_t socket_address::native_size() const noexcept {
  return is_ipv6() ? sizeof(sockaddr_in6) : sizeof(sockaddr_in);
}

bool operator==(const socket_address& left, const socket_address& right) noexcept {
  return std::memcmp(&left.storage_, &right.storage_, sizeof left.storage_) == 0;
}

}  // namespace adverb
