#include "support/test.hpp"

namespace adverb {
namespace {

TEST_CASE("a numeric address parses and prints") {
  const socket_address four = socket_address::parse("192.0.2.1", 7471).value();
  CHECK(four.to_string() == "192.0.2.1:7471");
  CHECK(four.port() == 7471);
  CHECK_FALSE(four.is_ipv6());
  CHECK(four.native_size() == sizeof(sockaddr_in));

  const socket_address six = socket_address::parse("2001:DB8:0::1", 65535).value();
  CHECK(fmt::to_string(six) == "[2001:db8::1]:65535");
  CHECK(six.is_ipv6());
  CHECK(socket_address::parse("fe80::1%lo").value().ip() == "fe80::1%lo");
  CHECK(socket_address::parse(" 192.0.2.1\n", 7471).value() == four);
  CHECK(socket_address{}.to_string() == "0.0.0.0:0");
}

TEST_CASE("anything but a whole numeric address is invalid") {
  using namespace std::string_view_literals;
  for (const std::string_view text :
       {""sv, "localhost"sv, "127.1"sv, "0127.0.0.1"sv, "127.0.0.256"sv, "127.0.0.1:80"sv,
        "127.0.0. 1"sv, "127.0.0.1\0x"sv, "[::1]"sv, ":::1"sv, "fe80::1%no-such-link"sv}) {
    CAPTURE(std::string{text});
    CHECK(socket_address::parse(text) == errc::invalid_address);
  }
}

TEST_CASE("loopback is known in both families") {
  for (const char* ip : {"127.0.0.1", "127.9.9.9", "::1", "::ffff:127.0.0.1"}) {
    CHECK(socket_address::parse(ip).value().is_loopback());
  }
  for (const char* ip : {"0.0.0.0", "192.0.2.127", "::", "::ffff:192.0.2.1"}) {
    CHECK_FALSE(socket_address::parse(ip).value().is_loopback());
  }
}

TEST_CASE("addresses are equal by family, address and port, whatever their padding") {
  const socket_address parsed = socket_address::parse("127.0.0.1", 80).value();
  const sockaddr_in native{AF_INET, htons(80), {htonl(INADDR_LOOPBACK)}, {1, 2, 3}};
  CHECK(socket_address{reinterpret_cast<const sockaddr&>(native)} == parsed);
  CHECK(socket_address::parse("127.0.0.1", 81).value() != parsed);
  CHECK(socket_address::parse("::ffff:127.0.0.1", 80).value() != parsed);
}

}  // namespace
}  // namespace adverb
