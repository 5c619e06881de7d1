#include "raw_peer.hpp"

namespace adverb::test {
namespace {

// A header: kind, reason, two zeros, length, requests done, receives posted, key, immediate,
// address. If these bytes change, the version in the greeting must.

TASK_TEST_CASE("the greetings have a fixed form") {
  listener server =
      co_await loopback_listener({.outgoing_reads = 3, .incoming_reads = 4, .rnr_retry = 5});
  const bytes answer = from_hex("c0ffee");

  raw_peer welcome = co_await raw_peer::connect_to(server);
  co_await welcome.send("616476 01 01 07 10 10 2a000000 0102", greeting_size);
  connection_request first = must(co_await server.next_request());
  CHECK(same(first.peer_private_data(), from_hex("0102", max_connect_private_data)));
  const queue_pair qp = must(co_await first.accept(answer));
  const std::string accepted =
      fmt::format("616476 01 02 05 03 04 {} c0ffee", little(qp.native_handle()->qp_num));
  co_await welcome.expect(accepted, greeting_size);

  raw_peer unwelcome = co_await raw_peer::connect_to(server);
  co_await unwelcome.send(connect_greeting, greeting_size);
  connection_request second = must(co_await server.next_request());
  must(second.reject(answer));
  co_await unwelcome.expect("616476 01 03 00 00 00 00000000 c0ffee", greeting_size);
}

TASK_TEST_CASE("requests have a fixed form, and their answers are understood") {
  listener server = co_await loopback_listener();
  raw_connection link = co_await raw_connection::make(server);
  std::ranges::copy(from_hex("aabbcc"), link.memory.bytes().begin());
  const registered_slice data = link.memory.slice(0, 3);
  const registered_slice fetched = link.memory.slice(8, 24);
  const remote_slice far{0x1122334455667780, 8, 0xdeadbeef};

  send_request chain = link.qp.prepare_send(data);
  chain.append(link.qp.prepare_send(data));
  chain.append(link.qp.prepare_write(data, far));
  chain.append(link.qp.prepare_write(data, far));
  chain.append(link.qp.prepare_read(fetched.slice(0, 2), far));
  chain.append(link.qp.prepare_fetch_add(fetched.slice(8, 8), far, 5));
  chain.append(link.qp.prepare_compare_swap(fetched.slice(16, 8), far, 6, 7));
  chain[1].set_immediate(0x01020304);
  chain[3].set_immediate(0x05060708);
  must(chain.post());
  co_await link.peer.expect(
      "01 00 0000 03000000 00000000 00000000 00000000 00000000 0000000000000000 aabbcc"
      "02 00 0000 03000000 00000000 00000000 00000000 04030201 0000000000000000 aabbcc"
      "03 00 0000 03000000 00000000 00000000 efbeadde 00000000 8077665544332211 aabbcc"
      "04 00 0000 03000000 00000000 00000000 efbeadde 08070605 8077665544332211 aabbcc"
      "05 00 0000 02000000 00000000 00000000 efbeadde 00000000 8077665544332211"
      "06 00 0000 10000000 00000000 00000000 efbeadde 00000000 8077665544332211"
      "0500000000000000 0000000000000000"
      "07 00 0000 10000000 00000000 00000000 efbeadde 00000000 8077665544332211"
      "0600000000000000 0700000000000000");
  co_await link.peer.send(
      "0a 00 0000 00000000 04000000 00000000 00000000 00000000 0000000000000000"
      "08 00 0000 02000000 05000000 00000000 00000000 00000000 0000000000000000 ddee"
      "09 00 0000 00000000 06000000 00000000 00000000 00000000 1111111111111111"
      "09 00 0000 00000000 07000000 00000000 00000000 00000000 2222222222222222");
  must(co_await chain.completion());
  CHECK(to_hex(fetched.bytes()) == "ddee00000000000011111111111111112222222222222222");
}

TASK_TEST_CASE("answers have a fixed form, and requests are understood a byte at a time") {
  listener server = co_await loopback_listener();
  raw_connection link = co_await raw_connection::make(server);
  receive_request receive = co_await posted_receive(link.qp, link.memory.slice(0, 8));
  const std::string place =
      fmt::format("{} 00000000 {}", little(link.open.key()), little(link.open.address()));

  const bytes message =
      from_hex("02 00 0000 02000000 00000000 00000000 00000000 04030201 0000000000000000 aabb");
  for (const std::byte each : message) {
    bytes one(1, each);
    co_await link.peer.send(std::move(one));
    co_await yield();
  }
  const work_completion received = must(co_await receive.completion());
  CHECK(received.immediate() == 0x01020304U);
  CHECK(received.source_queue_pair() == 0x2a);
  co_await link.peer.expect_after_signs_of_life("0a 00 0000 00000000 00000000 01000000",
                                                "0a 00 0000 00000000 01000000 01000000");

  const std::string read = "05 00 0000 02000000 00000000 00000000" + place;
  co_await link.peer.send(read);
  co_await link.peer.expect("08 00 0000 02000000 02000000 01000000", header_size);
  co_await link.peer.expect("aabb");

  const std::string add = "06 00 0000 10000000 00000000 00000000" + place;
  co_await link.peer.send(add, header_size + 16);
  co_await link.peer.expect("09 00 0000 00000000 03000000 01000000 00000000 00000000 aabb",
                            header_size);

  co_await link.peer.send(message);
  co_await link.peer.expect("0b 04 0000 00000000 03000000 01000000 00000000 03000000", header_size);
  co_await link.peer.until_closed();
}

}  // namespace
}  // namespace adverb::test
