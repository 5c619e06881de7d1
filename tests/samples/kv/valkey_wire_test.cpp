#include "valkey_peers.hpp"

namespace adverb::test {
namespace {

using message_kind = kv::valkey_message::opcode;

void check_bytes(const kv::valkey_message& message, std::string_view hex) {
  const bytes wire = from_hex(hex, 32);
  std::array<std::byte, 32> encoded{};
  fill(encoded, 1);
  message.encode(encoded);
  CHECK(to_hex(encoded) == to_hex(wire));
  const kv::valkey_message decoded = must(kv::valkey_message::decode(wire));
  CHECK(decoded.kind == message.kind);
  CHECK(decoded.feature_set == message.feature_set);
  CHECK((decoded.window == message.window));
}

TEST_CASE("each control message of Valkey's protocol has its bytes") {
  check_bytes({message_kind::get_server_feature, 0x0102}, "0000 0102");
  check_bytes({message_kind::set_client_feature, 0x0304}, "0001 0304");
  check_bytes({message_kind::keepalive}, "0002");
  check_bytes({.kind = message_kind::register_memory, .window = {0x7f00'0000'1000, mib, 0x1234}},
              "0003 0000 00000000 0000000000000000 00007f0000001000 00100000 00001234");
}

TEST_CASE("a control message of another length or opcode, or with no window, is a violation") {
  constexpr std::string_view window_follows = "0003 0000 00000000 0000000000000000 ";
  for (const bytes& wire :
       {from_hex("0002", 31), from_hex("0002", 33), from_hex("0004", 32), from_hex("ffff", 32),
        from_hex(fmt::format("{} 0000000000001000 00000000 00000001", window_follows)),
        from_hex(fmt::format("{} ffffffffffffffff 00000002 00000001", window_follows))}) {
    must_fail(kv::valkey_message::decode(wire), errc::protocol_violation);
  }
}

TEST_CASE("a reply is taken only once it is whole, and a malformed one is a violation") {
  for (const auto& [wire, text] :
       {std::pair<std::string_view, std::optional<std::string>>{"$4\r\na\r\nb\r\n", "a\r\nb"},
        {"$0\r\n\r\n", ""},
        {"$-1\r\n", std::nullopt},
        {"+OK\r\n", "OK"},
        {":1\r\n", "1"},
        {"-ERR no\r\n", "ERR no"}}) {
    for (std::size_t size = 0; size < wire.size(); ++size) {
      CHECK_FALSE(must(kv::resp_value::parse(wire.substr(0, size))).has_value());
    }
    const kv::resp_value reply = must(kv::resp_value::parse(wire)).value();
    CHECK((reply.text == text));
    CHECK(reply.is_error == wire.starts_with('-'));
  }
  for (const std::string_view wire :
       {"\r\n", "*0\r\n", "$\r\n", "$-2\r\n", "$1x\r\n", "$536870913\r\n", "$1\r\nabc"}) {
    must_fail(kv::resp_value::parse(wire), errc::protocol_violation);
  }
  must_fail(kv::resp_value::parse(std::string(64 * kib, '+')), errc::protocol_violation);
}

}  // namespace
}  // namespace adverb::test
