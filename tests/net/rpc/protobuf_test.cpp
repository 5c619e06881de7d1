#include <string>

#include "net/raw_peer.hpp"
#include "support/process.hpp"

namespace adverb::test {
namespace {

task<std::string> protoc(std::string_view action, std::string input) {
  process tool{fmt::format("protoc -I" ADVERB_PROTO_DIR " {} recv_buf.proto", action), input};
  co_await check_succeeds(tool);
  co_return tool.output();
}

std::string as_text(std::span<const std::byte> wire) {
  return {reinterpret_cast<const char*>(wire.data()), wire.size()};
}

/// In protobuf's text format, with only bytes that it prints in octal.
std::string field_of(std::span<const std::byte> content) {
  std::string text = "tensor_content: \"";
  for (const std::byte each : content) text += fmt::format("\\{:03o}", std::to_integer<int>(each));
  return text + "\"\n";
}

TASK_TEST_CASE("protoc reads what we write, and writes the same bytes") {
  for (const std::size_t size : {0UL, 1UL, 127UL, 128UL, 16'383UL, 16'384UL, 100'000UL}) {
    CAPTURE(size);
    bytes content = pattern(size, size);
    for (std::byte& each : content) each |= std::byte{0x80};
    recv_buf_resp_extra ours;
    ours.set_tensor_content(content);

    const std::string decoded =
        co_await protoc("--decode=tensorflow.RecvBufRespExtra", as_text(ours.serialize()));
    CHECK(decoded == (size == 0 ? "" : field_of(content)));
    const std::string theirs =
        co_await protoc("--encode=tensorflow.RecvBufRespExtra", field_of(content));
    CHECK(theirs == as_text(ours.serialize()));
    CHECK(must(recv_buf_resp_extra::parse(std::as_bytes(std::span{theirs}))) == ours);
  }
}

TASK_TEST_CASE("parsing joins a later writer's chunks, and skips its other fields") {
  const std::string wire =
      co_await protoc("--encode=tensorflow.Later",
                      R"(tensor_content: ["ab", "", "cde"] count: -1 wide: 7 name: "x" narrow: 9)");
  const auto parsed = must(recv_buf_resp_extra::parse(std::as_bytes(std::span{wire})));
  CHECK(as_text(parsed.tensor_content()) == "abcde");
  // A field 1 within a group, or of another type, is not the content.
  const auto odd = must(recv_buf_resp_extra::parse(from_hex("13 0a0178 14 0805 0a0179")));
  CHECK(as_text(odd.tensor_content()) == "y");
}

TEST_CASE("parsing refuses input that is truncated or malformed") {
  for (const std::string_view hex :
       {"0a", "0a02 61", "0a80", "0a ffffffffffffffffff01", "0a ffffffffffffffffffff01", "10",
        "10 80", "11 00000000000000", "15 000000", "12 05 61", "13 0800", "14", "13 1c", "16",
        "00 00", "80"}) {
    CAPTURE(hex);
    must_fail(recv_buf_resp_extra::parse(from_hex(hex)), errc::protocol_violation);
  }
  must_fail(recv_buf_resp_extra::parse(bytes(1'000'000, std::byte{0x13})),
            errc::protocol_violation);
}

TEST_CASE("merging replaces the content unless the other's is empty") {
  recv_buf_resp_extra one;
  recv_buf_resp_extra other;
  one.set_tensor_content(from_hex("6162"));
  one.merge_from(other);
  CHECK(as_text(one.tensor_content()) == "ab");
  other.set_tensor_content(one.tensor_content().last(1));
  one.merge_from(other);
  CHECK(as_text(one.tensor_content()) == "b");
  one.clear();
  CHECK(one.serialize().empty());
}

}  // namespace
}  // namespace adverb::test
