#include <adverb/runtime/file_descriptor.hpp>
#include <adverb/runtime/internal/shortage.hpp>
#include <adverb/runtime/internal/socket_errors.hpp>

#include <cerrno>
#include <cstring>

namespace adverb::detail {
namespace {

sockaddr_in6 as_ipv6(const socket_address& address) noexcept {
  sockaddr_in6 native{};
  std::memcpy(&native, address.native_handle(), sizeof native);
  return native;
}

/// Also of one that is mapped into IPv6.
std::optional<in_addr_t> ipv4_of(const socket_address& address) noexcept {
  if (address.is_ipv6()) {
    const in6_addr ip = as_ipv6(address).sin6_addr;
    if (!IN6_IS_ADDR_V4MAPPED(&ip)) return std::nullopt;
    return ntohl(ip.s6_addr32[3]);
  }
  sockaddr_in native{};
  std::memcpy(&native, address.native_handle(), sizeof native);
  return ntohl(native.sin_addr.s_addr);
}

bool is_multicast(const socket_address& address) noexcept {
  if (const std::optional<in_addr_t> ip = ipv4_of(address)) return IN_MULTICAST(*ip);
  return as_ipv6(address).sin6_addr.s6_addr[0] == 0xff;
}

bool has_zone(const socket_address& address) noexcept {
  return address.is_ipv6() && as_ipv6(address).sin6_scope_id != 0;
}

bool lacks_zone(const socket_address& address) noexcept {
  if (!address.is_ipv6() || has_zone(address)) return false;
  const in6_addr ip = as_ipv6(address).sin6_addr;
  return IN6_IS_ADDR_LINKLOCAL(&ip);
}

/// The `errno` value of `bind` or `connect` on a UDP socket, or 0. That sends nothing, and has
/// ports of its own, so it tells what is wrong with the address alone.
int try_with_udp(decltype(::connect) call, const socket_address& address) noexcept {
  const file_descriptor probe{
      ::socket(address.native_handle()->sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  return !probe || call(probe.get(), address.native_handle(), address.native_size()) == 0 ? 0
                                                                                          : errno;
}

/// Only the routes know one. A route that prohibits also gives EACCES, but can't be bound to.
bool is_subnet_broadcast(const socket_address& address) noexcept {
  if (!ipv4_of(address)) return false;
  const socket_address target = address.with_port(1);
  return try_with_udp(::connect, target) == EACCES &&
         try_with_udp(::bind, address.with_port(0)) == 0;
}

error unusable(const socket_address& address, std::string_view fault) {
  return error{errc::invalid_address}.with_cause("{} {}", address.ip(), fault);
}

error broadcast_error(const socket_address& address) {
  return unusable(address, "is a broadcast address").with_remedy("name one host");
}

result<void> check_unicast(const socket_address& address, bool zone_is_known) {
  if (is_multicast(address)) {
    return unusable(address, "is a multicast address").with_remedy("name one host");
  }
  if (ipv4_of(address) == INADDR_BROADCAST) return broadcast_error(address);
  if (lacks_zone(address) && !zone_is_known) {
    return unusable(address, "is link-local, and has no zone")
        .with_remedy(fmt::format("add the interface, as in [{}%eth0]", address.ip()));
  }
  return {};
}

error explain_either(int number, const socket_address& address) {
  error failure = error::from_errno(number, "");
  if (number == EAFNOSUPPORT) return failure.with_cause("this host has no IPv6");
  if (number == ENODEV && has_zone(address)) {
    return unusable(address, "has a zone that is no interface of this host");
  }
  return failure;
}

}  // namespace

result<void> check_local_address(const socket_address& local) {
  result<void> unicast = check_unicast(local, false);
  if (unicast && is_subnet_broadcast(local)) return broadcast_error(local);
  return unicast;
}

result<void> check_peer_address(const socket_address& peer,
                                const std::optional<socket_address>& source) {
  const error invalid{errc::invalid_address};
  if (peer.port() == 0) return invalid.with_cause("port 0 is for listening");
  if (source && source->is_ipv6() != peer.is_ipv6()) {
    return invalid.with_cause("the source and the peer differ in IP version");
  }
  const result<void> unicast = check_unicast(peer, source && has_zone(*source));
  return unicast && source ? check_unicast(*source, false) : unicast;
}

error explain_bind_error(int number, const socket_address& local) {
  const error failure = error::from_errno(number, "");
  // rdma_cm gives this one when it is out of ports, too.
  if (number == EADDRNOTAVAIL && try_with_udp(::bind, local.with_port(0)) == EADDRNOTAVAIL) {
    return failure.with_cause("{} is not an address of this host", local.ip())
        .with_remedy("`ip address` lists them");
  }
  if ((number == EADDRINUSE || number == EADDRNOTAVAIL) && local.port() == 0) {
    return shortage::of(resource::ports, "", number);
  }
  if (number == EACCES && local.port() != 0) {
    return failure.with_cause("the port is below net.ipv4.ip_unprivileged_port_start")
        .with_remedy("use a higher one, or grant CAP_NET_BIND_SERVICE");
  }
  if (number == EINVAL) return unusable(local, "can't be bound to");
  return explain_either(number, local);
}

error explain_connect_error(int number, const socket_address& peer,
                            const std::optional<socket_address>& source) {
  const error failure = error::from_errno(number, "");
  if (number == EADDRNOTAVAIL) {
    if (source && source->port() != 0) {
      return failure.with_code(errc::address_in_use)
          .with_cause("the source's port has a connection to this peer already");
    }
    if (try_with_udp(::connect, peer) != EADDRNOTAVAIL) {
      return shortage::of(resource::ports, "", number);
    }
    return failure.with_code(errc::no_route)
        .with_cause("this host has no address to reach it from");
  }
  if (number == ENETUNREACH && is_subnet_broadcast(peer)) return broadcast_error(peer);
  if (number == EINVAL && source && try_with_udp(::connect, peer) != EINVAL) {
    return unusable(*source, "can't be the source for this peer, which is on another link");
  }
  if (number == EINVAL) return error{errc::no_route}.with_cause("its route is a blackhole");
  return explain_either(number, peer);
}

}  // namespace adverb::detail
