// The transfer engine's messages: requests to a running engine, and what a peer is told.

#include <adverb/verbs/internal/byte_order.hpp>

#include "target.hpp"
#include "transfer/initiator/routes.hpp"
#include "transfer/protocol/lease_token.hpp"

namespace adverb::fuzz {
namespace {

namespace wire = detail::transfers;

/// The segment has the serial number 1, its lease 2, and the rail 3. Each piece is a request, whose
/// run is set to the engine's. It gives the first refusal, or how the rail ended.
task<result<void>> face_requests(input bytes) {
  constexpr access both_ways = access::remote_read | access::remote_write;
  constexpr std::size_t run_offset = 17;
  const protection_domain domain = protection_domain::create().value();
  const region memory = domain.allocate(100, both_ways).value();
  transfer_engine engine = (co_await transfer_engine::listen(domain, "sim://engine")).value();
  segment pool = engine.expose("pool", memory, both_ways).value();
  const byte_range all{0, 100};
  lease lent = pool.lend({&all, 1}, both_ways, std::chrono::seconds{1}).value();
  channel raw = (co_await channel::connect("sim://engine")).value();
  const wire::wire_bytes hello = wire::hello{}.encode();
  (co_await raw.send(hello)).value();
  const message greeting = (co_await raw.receive()).value();
  const std::uint64_t run = wire::welcome::decode(greeting.bytes()).value().run;

  result<void> outcome;
  for (const input piece : pieces_of(bytes)) {
    std::vector request(piece.begin(), piece.end());
    if (request.size() >= run_offset + sizeof run)
      detail::put<0>(std::span{request}.subspan<run_offset, sizeof run>(), run);
    static_cast<void>(co_await raw.send(request));
    const result<message> answer =
        co_await with_timeout(std::chrono::milliseconds{10}, raw.receive());
    const wire::reply_status status =
        answer ? wire::reply::decode(answer->bytes()).value().status : wire::reply_status::success;
    if (outcome && status != wire::reply_status::success) outcome = wire::explain(status);
    if (outcome && !answer) outcome = answer.error();
  }
  static_cast<void>(co_await lent.end());
  co_return outcome;
}

result<void> feed_requests(input bytes) { return simulation{}.run(face_requests(bytes)); }

/// As each of the messages that a peer takes.
result<void> feed_answers(input bytes) {
  if (const auto token = wire::lease_token::decode(bytes)) {
    return token->first_outside({15, 2}) ? error{errc::out_of_range} : result<void>{};
  }
  const result<wire::welcome> greeting = wire::welcome::decode(bytes);
  if (!greeting) return without_value(wire::reply::decode(bytes));
  const socket_address source = socket_address::parse("192.0.2.2").value();
  const auto routes = wire::plan_routes({"192.0.2.1:7", source}, *greeting, {&source, 1});
  detail::expects(routes.size() <= wire::max_addresses, "each address gets at most one route");
  return {};
}

std::string number(int value) { return fmt::format("{:02x}00000000000000 ", value); }

std::string request_hex(int kind, int serial, int lease, int write, std::string_view text = "") {
  return fmt::format("{:02x} {}{}{}{}{}{}{} {:02x}00 '{}'", kind, number(serial), number(0),
                     number(0), number(1), number(lease), number(write), number(0), text.size(),
                     text);
}

}  // namespace

std::vector<target> transfer_targets() {
  const std::string next = "'~~'";
  const std::string three = number(1) + number(2) + number(3);
  return {
      {"transfer_requests",
       feed_requests,
       {{{},
         request_hex(1, 0, 0, 0, "pool") + next + request_hex(3, 1, 2, 1, "note") + next +
             request_hex(7, 2, 0, 0) + next + request_hex(2, 3, 2, 1) + next +
             request_hex(5, 4, 2, 1)},
        {{}, request_hex(3, 0, 2, 1, "left open")},
        {errc::lease_ended, request_hex(5, 0, 2, 0) + next + request_hex(4, 1, 2, 0)},
        {errc::disconnected, request_hex(3, 0, 0, 1) + next + request_hex(3, 1, 0, 1)}}},
      {"transfer_answers",
       feed_answers,
       {{{}, "'ADVL' 01 02 0000 " + three + number(2) + number(10) + number(4) + number(3)},
        {{},
         "'ADVX' 0100 0000 " + three + std::string(32, '0') + " 00 00 02 03 'a:1' 09 '0.0.0.0:2'"},
        {{},
         number(1) + "00 06 01 " + three + number(4) + number(0) + "0100 " + number(8) +
             "01 09000000"},
        {errc::protocol_violation,
         number(1) + "00 06 01 " + three + number(4) + number(0) + "ffff"}}},
  };
}

}  // namespace adverb::fuzz
