#include "transport/rdma/port_pairs.hpp"
#include "fabric.hpp"

namespace adverb::test {
namespace {

using adverb::detail::listed_port;

listed_port roce(std::string_view ip, std::uint8_t port, bool is_addressed = false) {
  const socket_address parsed = must(socket_address::parse(ip));
  return {adverb::detail::gid_of(parsed), IBV_GID_TYPE_ROCE_V2,
          parsed.is_ipv6() ? std::uint8_t{64} : std::uint8_t{120}, port, is_addressed};
}

listed_port infiniband(std::string_view gid, std::uint8_t port) {
  listed_port made = roce(gid, port);
  made.type = IBV_GID_TYPE_IB;
  return made;
}

/// Each pair as its two places, with a question mark if it is not expected to work.
std::string order_of(const std::vector<listed_port>& near, const std::vector<listed_port>& far) {
  std::string order;
  for (const adverb::detail::port_pair& pair : adverb::detail::pair_ports(near, far))
    order += fmt::format("{}{}{} ", pair.local, pair.remote, pair.is_expected_to_work ? "" : "?");
  return order;
}

TEST_CASE("ports in one subnet are tried before those that need a router") {
  CHECK(order_of({roce("192.0.2.1", 0), roce("198.51.100.1", 1)},
                 {roce("198.51.100.2", 0), roce("192.0.2.2", 1)}) == "01 10 00? 11? ");
}

TEST_CASE("the ports of the TCP connection's own addresses come first, even across a router") {
  CHECK(order_of({roce("192.0.2.1", 0), roce("198.51.100.1", 1, true)},
                 {roce("192.0.2.2", 0), roce("203.0.113.2", 1, true)}) == "11 00 01? 10? ");
}

TEST_CASE("after a failure both ends change their port") {
  CHECK(order_of({infiniband("fe80::1", 0), infiniband("fe80::2", 1)},
                 {infiniband("fe80::3", 0), infiniband("fe80::4", 1)}) == "00 11 01 10 ");
}

TEST_CASE("two ports get one try, with their best GIDs") {
  CHECK(order_of({roce("192.0.2.1", 0), roce("2001:db8::1", 0), roce("fe80::1", 0)},
                 {roce("198.51.100.2", 0), roce("2001:db8::2", 0), roce("fe80::2", 0)}) == "11 ");
  CHECK(order_of({roce("192.0.2.1", 0), roce("fe80::1", 0)}, {roce("fe80::2", 0)}) == "10? ");
}

TEST_CASE("ports of different fabrics or IP versions are not paired") {
  CHECK(order_of({infiniband("fe80::1", 0)}, {roce("fe80::2", 0)}) == "");
  CHECK(order_of({roce("192.0.2.1", 0)}, {roce("2001:db8::2", 0)}) == "");
}

}  // namespace
}  // namespace adverb::test
