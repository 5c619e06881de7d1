#include "support/hex.hpp"
#include "transfer/protocol/lease_token.hpp"
#include "transfer/protocol/transfer_wire.hpp"
#include "transfer_pair.hpp"

namespace adverb::test {
namespace {

namespace wire = adverb::detail::transfers;

std::string eight(int number) { return fmt::format("{:02x}00000000000000 ", number); }

TEST_CASE("the transfer engine's messages have their documented bytes") {
  const std::string id = "07" + std::string(30, '0');
  CHECK(same(wire::hello{{std::byte{7}}}.encode(), from_hex("'ADVX' 0100 0000 " + id)));
  const wire::rail_ticket ticket{3, {std::byte{7}}};
  CHECK(same(ticket.encode(), from_hex("'ADVx' " + eight(3) + id)));
  CHECK(same(wire::welcome{1, 2, true, ticket, {"a:1", "b:2"}, 1}.encode(),
             from_hex("'ADVX' 0100 0000 " + eight(1) + eight(2) + eight(3) + id +
                      " 01 01 02 03 'a:1' 03 'b:2'")));
  wire::wire_bytes request;
  wire::request{wire::request_kind::begin_write, 2, 1, 3, 4, 5, 6, 7, "hi"}.encode_into(request);
  CHECK(same(request, from_hex("03 " + eight(2) + eight(1) + eight(3) + eight(4) + eight(5) +
                               eight(6) + eight(7) + "0200 'hi'")));
  const wire::reply reply{
      1, wire::reply_status::success, both_ways, true, 2, 3, 4, 5, {6, 7}, {{8, 9}, {10}}};
  CHECK(same(reply.encode(), from_hex(eight(1) + "00 06 01 " + eight(2) + eight(3) + eight(4) +
                                      eight(5) + "06000000 07000000 0200 " + eight(8) +
                                      "01 09000000 " + eight(10) + "00 00000000")));
  CHECK(same(wire::lease_token::encode({1, 2, 3, access::remote_read}, {{9, 1}, {4, 2}, {6, 1}}),
             from_hex("'ADVL' 01 02 0000 " + eight(1) + eight(2) + eight(3) + eight(1) + eight(0) +
                      eight(4) + eight(3) + eight(9) + eight(1))));
}

task<channel> greeted(transfer_pair& link, std::byte initiator) {
  const channel_options options = usual_channel_options();
  channel raw = must(co_await channel::connect(link.engine->local_addresses()[0], options));
  const wire::wire_bytes hello = wire::hello{{initiator}}.encode();
  must(co_await raw.send(hello));
  must(wire::welcome::decode(must(co_await raw.receive()).bytes()));
  co_return raw;
}

task<result<wire::reply>> exchange(channel& raw, wire::request asked) {
  wire::wire_bytes bytes;
  asked.encode_into(bytes);
  const result<void> sent = co_await raw.send(bytes);
  if (!sent) co_return sent.error();
  const result<message> answer = co_await raw.receive();
  if (!answer) co_return answer.error();
  co_return wire::reply::decode(answer->bytes());
}

TASK_TEST_CASE("a request that comes again on another rail is carried out once") {
  transfer_pair link{1, 100};
  co_await link.start(1);
  channel first = co_await greeted(link, std::byte{1});
  channel second = co_await greeted(link, std::byte{1});
  const lease lent = link.lend({0}, access::remote_read);
  const wire::lease_identity named = must(wire::lease_token::decode(lent.token())).identity;
  wire::request release{wire::request_kind::release, 0, 0, named.run, named.segment, named.serial};
  for (channel* const each : {&first, &second}) {
    const wire::reply answer = must(co_await exchange(*each, release));
    CHECK(answer.status == wire::reply_status::success);
  }
  release.serial = 1;
  const wire::reply answer = must(co_await exchange(second, release));
  CHECK(answer.status == wire::reply_status::lease_ended);
}

TASK_TEST_CASE("a peer that breaks the protocol ends its own rails alone") {
  transfer_pair link{1, 100};
  co_await link.start(1);
  const log_capture log;
  const legal_errors ended{errc::disconnected, errc::end_of_stream};
  channel skipping = co_await greeted(link, std::byte{1});
  must_fail(co_await exchange(skipping, {.kind = wire::request_kind::open, .serial = 1}), ended);
  channel unknown = co_await greeted(link, std::byte{2});
  must_fail(co_await exchange(unknown, {.kind = wire::request_kind{99}}), ended);
  channel hoarding = co_await greeted(link, std::byte{3});
  wire::request open{.kind = wire::request_kind::open};
  for (; open.serial < wire::max_unanswered; ++open.serial) must(co_await exchange(hoarding, open));
  must_fail(co_await exchange(hoarding, open), ended);
  co_await eventually([&] { return log.entries.size() == 3; });
  for (const error& each : log.entries) CHECK(each == errc::protocol_violation);
  must(co_await link.peer->open("pool"));
  CHECK(total(*link.peer, &rail_counters::failures) == 0);
}

TASK_TEST_CASE("a listener that is no engine is named as such") {
  channel_listener echo = co_await listening_for_channels();
  const auto use = [&]() -> task<> {
    const protection_domain domain = must(protection_domain::create());
    const rail_options options = usual_rail_options();
    must_fail(co_await transfer_peer::connect(domain, echo.local_address(), options),
              errc::protocol_violation);
  };
  co_await while_serving(echo.serve(echo_messages), use());
}

}  // namespace
}  // namespace adverb::test
