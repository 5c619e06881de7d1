// A channel's packets, and the messages of RPC and of the rendezvous, on the simulated fabric.

#include <functional>

#include "target.hpp"

namespace adverb::fuzz {
namespace {

using namespace std::literals;

constexpr std::string_view victim_address = "sim://victim";
constexpr std::size_t longest_message = 256U << 10U;
const channel_options modest{.max_message_bytes = longest_message};

/// Sends each piece as a packet, and has receives for what comes back.
task<> send_packets(queue_pair& pair, std::span<const input> packets) {
  constexpr std::size_t slot = 9000;
  const region memory = pair.domain().allocate(slot).value();
  std::vector<receive_request> receives;
  while (receives.size() < 64)
    static_cast<void>(receives.emplace_back(pair.prepare_recv(memory)).post());
  const region out = pair.domain().allocate(slot).value();
  for (const input packet : packets) {
    const registered_slice from = out.slice(0, std::min(packet.size(), slot));
    std::copy_n(packet.begin(), from.size(), from.bytes().begin());
    static_cast<void>(co_await with_timeout(1s, pair.send(from)));
  }
  static_cast<void>(co_await sleep_for(100ms));
}

/// Has an offer, a release and a grant open, and receives in each way by turns.
task<result<void>> use_channel(channel& victim) {
  const region memory =
      victim.domain()
          .allocate(2 * longest_message, access::remote_read | access::read_target)
          .value();
  result<grant> lent = victim.expose(memory.slice(0, 8), access::remote_read);
  if (!lent) co_return lent.error();
  auto receive_all = [&]() -> task<result<void>> {
    for (result<void> got;;) {
      got = without_value(co_await with_timeout(10ms, victim.receive(memory.slice(0, 1000))));
      if (got || got == errc::length_mismatch)
        got = without_value(co_await with_timeout(10ms, victim.receive()));
      if (!got) co_return got == errc::timed_out ? result<void>{} : got;
    }
  };
  auto all = when_any(receive_all(),
                      when_all(victim.send(memory.slice(longest_message, longest_message)),
                               victim.release(lent->remote()), lent->revoke(), sleep_for(1h)));
  co_return std::get<0>((co_await all).results);
}

/// The first piece is the greeting.
task<result<void>> face_packets(input bytes) {
  const std::vector<input> pieces = pieces_of(bytes);
  channel_listener door = (co_await channel::listen(victim_address, modest)).value();
  const queue_pair_options patient;
  auto both =
      when_all(connect(victim_address, patient, pieces[0]), with_timeout(1s, door.accept()));
  auto [pair, victim] = co_await both;
  if (!pair) co_return pair.error();
  auto all =
      when_all(use_channel(victim.value()), send_packets(*pair, std::span{pieces}.subspan(1)));
  co_return std::get<0>(co_await all);
}

result<void> feed_packets(input bytes) { return simulation{}.run(face_packets(bytes)); }

/// Sends each piece as a message, and says why the channel ended, if it did.
task<result<void>> send_messages(channel peer, input bytes) {
  for (const input piece : pieces_of(bytes)) {
    static_cast<void>(co_await with_timeout(1s, peer.send(piece)));
    static_cast<void>(co_await sleep_for(1ms));
  }
  result<message> answer = message{};
  while (answer) answer = co_await with_timeout(100ms, peer.receive());
  co_return answer == errc::timed_out ? result<void>{} : error{errc::disconnected};
}

task<result<message>> read_a_grant(rpc_context& call, message request) {
  const result<region> into = call.channel().domain().allocate(3, access::read_target);
  if (call.grant_count() > 0) static_cast<void>(co_await call.channel().read(*into, call.grant(0)));
  static_cast<void>(co_await sleep_for(call.time_left().value_or(5ms)));
  co_return request;
}

task<result<void>> face_a_client(std::function<task<void>(channel)> handler, input bytes) {
  channel_listener door = (co_await channel::listen(victim_address, modest)).value();
  auto attack = [&]() -> task<result<void>> {
    co_return co_await send_messages((co_await channel::connect(victim_address)).value(), bytes);
  };
  auto race = when_any(attack(), door.serve(handler));
  co_return std::get<0>((co_await race).results);
}

/// Receives in a hurry, so that messages also queue up, and sends each one back.
task<result<void>> mirror_stream(rpc_stream& stream) {
  for (;;) {
    result<message> next = co_await with_timeout(2ms, stream.receive());
    if (next == errc::timed_out) {
      static_cast<void>(co_await sleep_for(3ms));
      next = co_await stream.receive();
    }
    if (!next) co_return next == errc::end_of_stream ? result<void>{} : next.error();
    const result<void> sent = co_await stream.send(next->bytes());
    if (!sent) co_return sent;
  }
}

task<result<void>> be_an_rpc_server(input bytes) {
  rpc_server methods{{.max_calls = 4}};
  methods.handle("m", read_a_grant);
  methods.handle_stream("s",
                        [](rpc_context&, rpc_stream& stream) { return mirror_stream(stream); });
  co_return co_await face_a_client(std::ref(methods), bytes);
}

task<result<void>> be_a_producer(input bytes) {
  rendezvous producer;
  const std::vector<std::byte> tensor(200'000);
  auto race = when_any(face_a_client(std::ref(producer), bytes),
                       when_all(producer.provide("a", std::span{tensor}.first(3)),
                                producer.provide("b", tensor), sleep_for(1h)));
  co_return std::get<0>((co_await race).results);
}

task<result<void>> face_a_server(task<result<void>> client, input bytes) {
  channel_listener door = (co_await channel::listen(victim_address, modest)).value();
  auto attack = [&]() -> task<result<void>> {
    co_return co_await send_messages((co_await door.accept()).value(), bytes);
  };
  auto both = when_all(std::move(client), attack());
  co_return std::get<0>(co_await both);
}

task<result<void>> be_an_rpc_client() {
  result<rpc_client> server = co_await rpc_client::connect(victim_address);
  if (!server) co_return server.error();
  std::vector<std::byte> memory(64);
  const lent_memory lent{memory, access::remote_write};
  const call_options hasty{.timeout = 2ms, .grants = {&lent, 1}};
  auto calls = when_all(server->call("m"), server->call("m", "", hasty), server->call("m"));
  co_return without_value(std::get<0>(co_await calls));
}

task<result<void>> be_a_streaming_client() {
  result<rpc_client> server = co_await rpc_client::connect(victim_address);
  if (!server) co_return server.error();
  result<rpc_stream> stream = co_await server->open_stream("s", {.timeout = 5s});
  if (!stream) co_return stream.error();
  const std::vector<std::byte> large(40'000);
  auto all = when_all(mirror_stream(*stream), stream->send(large), server->call("m"));
  const result<void> mirrored = std::get<0>(co_await all);
  if (!mirrored) co_return mirrored;
  co_return co_await stream->close();
}

task<result<void>> be_a_consumer() {
  result<rendezvous_client> producer = co_await rendezvous_client::connect(victim_address);
  if (!producer) co_return producer.error();
  std::vector<std::byte> small(3);
  std::vector<std::byte> large(200'000);
  auto both = when_all(producer->recv_buf("a", small), producer->recv_buf("b", large));
  co_return without_value(std::get<0>(co_await both));
}

/// The first byte chooses the victim.
result<void> feed_rpc(input bytes) {
  if (bytes.empty()) return {};
  simulation world;
  const input rest = bytes.subspan(1);
  switch (std::to_integer<int>(bytes[0]) % 4) {
    case 0: return world.run(be_an_rpc_server(rest));
    case 1: return world.run(face_a_server(be_an_rpc_client(), rest));
    case 2: return world.run(be_a_producer(rest));
    default: return world.run(face_a_server(be_a_consumer(), rest));
  }
}

/// The first byte chooses the victim, whose peer has begun with a hello that has every feature.
result<void> feed_stream(input bytes) {
  if (bytes.empty()) return {};
  const bool is_server = std::to_integer<int>(bytes[0]) % 2 == 0;
  const std::string_view hello =
      is_server ? "advr\0\1\3\0\0\0\0\0~~"sv : "advr\1\1\3\0\4\0\0\0~~"sv;
  const input first = std::as_bytes(std::span{hello});
  std::vector<std::byte> all{first.begin(), first.end()};
  all.insert(all.end(), bytes.begin() + 1, bytes.end());
  simulation world;
  return world.run(is_server ? be_an_rpc_server(all) : face_a_server(be_a_streaming_client(), all));
}

}  // namespace

std::vector<target> channel_targets() {
  constexpr errc violation = errc::protocol_violation;
  const std::string greeting = "'advc' 01 00 0d00 80200000 60ea0000 0000004000000000 '~~'";
  const std::string featured = "'advc' 01 0b 0d00 80200000 60ea0000 0000004000000000 '~~'";
  const std::string slice = " 0010000000000000 0300000000000000 01000000 ";
  const std::string client = "'advr' 00 01 0000 00000000 '~~'";
  const std::string server = "'advr' 01 01 0000 04000000 '~~'";
  const std::string opening = "00 05 01 00 00 00000100 ffffffffffffffff 's~~'";
  const std::string update = "09 00 0000 00000100 0000100000000000 0000010000000000 ";
  const auto call = [](std::string_view id, std::string_view method) {
    return fmt::format("01 {:02x} 00 00 {} ffffffffffffffff 'adverb.rendezvous.v1/{}'",
                       21 + method.size(), id, method);
  };
  return {
      {"packets",
       feed_packets,
       {{{},
         greeting + "00000000 02000001 'hi' 08000002 0300000000000000 01000003 'a~~' 20000000 "
                    "02000003 'bc'"},
        {{}, greeting + "40000000 01000000 '~~' 80000000 '~~' 10000000 00000005"},
        {{}, featured + "00100040 00000006 02000001 'hi~~' 00000040 01000001 'a~~' 00000000"},
        {violation, featured + "00000000 08000012 0080000000000000"},
        {errc::end_of_stream, greeting + "01000000"},
        {errc::disconnected, greeting + "04000000 08000002 0300000000000000" + slice},
        {violation, greeting + "00000000 08000002 ffffffffffffff7f"},
        {violation, greeting + "00000000 ffffff01"},
        {errc::rejected, "'advc' 02"}}},
      {"rpc",
       feed_rpc,
       {{{}, "00" + client + "01 01 00 00 00000000 ffffffffffffffff 'mhi~~' 02000000 00000000"},
        {errc::disconnected, "00" + client + "01 01 01 00 01000000 00e1f50500000000 'm'" + slice},
        {errc::disconnected, "00" + client + "01 ff ff 00 00000000 ffffffffffffffff"},
        {{}, "01" + server + "03000000 00000100 'yo~~' 04010000 01000100 'no'"},
        {violation, "01 'advr' 01 01 0000 ffffffff"},
        {{},
         "02" + client + call("00000000", "meet") +
             "0100000000000000 400d030000000000 0000000000000000 'b~~'" +
             call("01000000", "chunk") + "0100000000000000 0000020000000000 0000000000000000 '~~'" +
             call("02000000", "finish") + "0100000000000000 0000000000000000 0001000000000000"},
        {{}, "03" + server + "03000000 00000100 00 0a03 'abc~~' 03000000 00000200"},
        {errc::remote_access, "03" + server + "03000000 00000100 01" + slice}}},
      {"stream",
       feed_stream,
       {{{},
         opening + "08000000 00000100 02000000 'hi' 00000000 '~~' 07000000 00000100 'yo~~'" +
             update + "1000000000000000 '~~' 04220200 00000100 07000000 'no'"},
        {errc::disconnected, opening + "08000000 00000100 03000000 'hi'"},
        {errc::disconnected, opening + update + "ffffffffffffffff"},
        {{},
         "01" + update +
             "0000000000000000 '~~' 08000000 00000100 01000000 'a~~' 03000000 00000100"},
        {errc::application, "01 04220200 00000100 07000000 'no'"},
        {errc::disconnected, "01 06000000 00000000 '~~' 06000100 00000000"},
        {violation, "01 07000000 01000100"}}},
  };
}

}  // namespace adverb::fuzz
