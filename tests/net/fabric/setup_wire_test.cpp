#include "transport/rdma/setup_wire.hpp"
#include "fabric.hpp"
#include "support/hex.hpp"
#include "transport/transport_list.hpp"

namespace adverb::test {
namespace {

constexpr std::string_view example_address =
    "00000000000000000000ffffc0000201 11000000 efcdab00 0500 0004 10 07 01 00";

queue_pair_address example() {
  return {.gid = {{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 192, 0, 2, 1}},
          .lid = 5,
          .number = 17,
          .psn = 0xabcdef,
          .incoming_reads = 16,
          .needs_grh = true};
}

TEST_CASE("a queue pair's address has the documented bytes") {
  CHECK(to_hex(example().encode()) == to_hex(from_hex(example_address)));
  CHECK(must(queue_pair_address::decode(from_hex(example_address))) == example());
  CHECK(to_string(example().gid) == "192.0.2.1");
  CHECK(fmt::to_string(rdma_gid{{0xfe, 0x80}}) == "fe80::");
}

TEST_CASE("an address with a field outside its range does not decode") {
  must_fail(queue_pair_address::decode(from_hex(example_address, 33)), errc::length_mismatch);
  const auto check_refused = [](auto field, auto value) {
    queue_pair_address wrong = example();
    wrong.*field = value;
    must_fail(queue_pair_address::decode(wrong.encode()), errc::invalid_address);
  };
  check_refused(&queue_pair_address::number, 1U << 24U);
  check_refused(&queue_pair_address::psn, 1U << 24U);
  check_refused(&queue_pair_address::mtu_bytes, std::uint16_t{1500});
  check_refused(&queue_pair_address::mtu_bytes, std::uint16_t{128});
  check_refused(&queue_pair_address::rnr_retry, std::uint8_t{8});
}

TEST_CASE("a set-up message has the documented bytes") {
  using adverb::detail::setup_message;
  const bytes data = from_hex("'hi'");
  const setup_message connect{adverb::detail::setup_kind::connect, 3, {}, example(), data};
  CHECK(to_hex(connect.encode()) == to_hex(from_hex("616476 01 01 03 000000000000 'hi'", 208)) +
                                        to_hex(from_hex(example_address)));
  const setup_message::bytes wire = connect.encode();
  const setup_message back = must(setup_message::decode(wire));
  CHECK(back.address == example());
  CHECK(back.private_data.size() == max_connect_private_data);
}

TEST_CASE("a transport list's ports and identity have the documented bytes") {
  adverb::detail::transport_list listed{.no_tcp = true};
  listed.identity.emplace().fill(std::byte{0xaa});
  listed.ports.push_back({example().gid, IBV_GID_TYPE_ROCE_V2, 120, 1, true});
  CHECK(to_hex(listed.encode_with_ports()) ==
        to_hex(from_hex("616476 01 05 01 01 01 0000 05", 76)) +
            to_hex(from_hex(std::string(32, 'a'), 132)) +
            to_hex(from_hex("00000000000000000000ffffc0000201 02 78 01 01")));
}

}  // namespace
}  // namespace adverb::test
