// The parsers that turn bytes into a value, which must survive being written and read again.

#include <adverb/verbs/internal/fabric_settings.hpp>

#include "builtin/wire.hpp"
#include "channel/link/channel_wire.hpp"
#include "channel/secret/secret_proof.hpp"
#include "kv/resp_batch.hpp"
#include "kv/resp_parser.hpp"
#include "target.hpp"
#include "transport/rdma/port_pairs.hpp"
#include "transport/rdma/setup_wire.hpp"
#include "transport/transport_list.hpp"

namespace adverb::fuzz {
namespace {

using detail::expects;

result<void> feed_address(input bytes) {
  if (const auto ip = socket_address::parse(text_of(bytes))) static_cast<void>(fmt::to_string(*ip));
  if (const auto slice = remote_slice::decode(bytes))
    expects(std::ranges::equal(slice->encode(), bytes), "a slice reads back");
  const result<address> parsed = address::parse(text_of(bytes));
  if (!parsed) {
    expects(parsed.error().message().find('\n') == std::string::npos, "an error is one line");
    return parsed.error();
  }
  expects(address::parse(parsed->to_string()).value() == *parsed, "an address reads back");
  return {};
}

result<void> feed_greeting(input bytes) {
  detail::greeting_bytes wire{};
  std::copy_n(bytes.begin(), std::min(bytes.size(), wire.size()), wire.begin());
  if (const auto listed = detail::transport_list::decode(wire)) {
    expects(detail::transport_list::decode(listed->encode())->shm_name == listed->shm_name &&
                !explain(listed->no_rdma).empty(),
            "a transport list reads back");
    return {};
  }
  const auto greeting = detail::builtin::greeting::decode(wire);
  if (!greeting) return greeting.error();
  expects(detail::builtin::greeting::decode(greeting->encode())->encode() == greeting->encode(),
          "a greeting reads back");
  return without_value(detail::channel_greeting::decode(greeting->private_data));
}

result<void> feed_setup(input bytes) {
  detail::setup_message::bytes wire{};
  std::copy_n(bytes.begin(), std::min(bytes.size(), wire.size()), wire.begin());
  const std::vector ports{
      detail::listed_port::decode(std::span{wire}.last<detail::listed_port::wire_size>())};
  expects(detail::pair_ports(ports, ports).size() == 1, "a port pairs with itself");
  const auto message = detail::setup_message::decode(wire);
  if (!message) return message.error();
  const detail::setup_message::bytes again = message->encode();
  expects(detail::setup_message::decode(again)->encode() == again, "a set-up message reads back");
  return {};
}

result<void> feed_settings(input bytes) {
  const std::vector<input> parts = pieces_of(bytes);
  return without_value(detail::fabric_settings::from(
      {.devices = text_of(parts.front()), .gid = parts.size() > 1 ? text_of(parts[1]) : ""}));
}

result<void> feed_extra(input bytes) {
  const auto parsed = recv_buf_resp_extra::parse(bytes);
  if (!parsed) return parsed.error();
  expects(recv_buf_resp_extra::parse(parsed->serialize()).value() == *parsed,
          "a message reads back");
  return {};
}

/// What a fresh store answers to input that arrives `step` bytes at a time.
task<result<std::string>> replies_to(input bytes, std::size_t step,
                                     std::optional<shared_secret> secret = {}) {
  kv::store data{protection_domain::create().value(), 64U << 10U, 0};
  kv::resp_parser parser;
  kv::resp_login login{secret};
  kv::resp_batch batch{data, login};
  std::string replies;
  while (!batch.is_last()) {
    const kv::resp_parser::status found = parser.next();
    if (found == kv::resp_parser::status::malformed) co_return error{errc::protocol_violation};
    if (found == kv::resp_parser::status::command) {
      batch.add(parser.words());
      while (!batch.empty()) replies += (co_await batch.run(step % 4096)).value();
      continue;
    }
    if (found == kv::resp_parser::status::many_words) {
      parser.make_room_for_words();
      continue;
    }
    if (bytes.empty()) break;
    const std::span<std::byte> room = parser.room();
    const std::size_t count = std::min({step, room.size(), bytes.size()});
    std::copy_n(bytes.begin(), count, room.begin());
    parser.commit(count);
    bytes = bytes.subspan(count);
  }
  expects(login.is_logged_in() || data.own_shard().size() == 0, "a stranger stores nothing");
  co_return replies;
}

result<void> feed_login(input bytes) {
  const shared_secret secret = shared_secret::from_text("sesame").value();
  const result<std::string> replies = simulation{}.run(replies_to(bytes, bytes.size(), secret));
  if (!replies) return replies.error();
  return replies->starts_with('-') ? error{errc::permission_denied} : result<void>{};
}

/// As the private data of each step of a handshake with a secret.
result<void> feed_secret(input bytes) {
  using detail::challenge_book;
  if (challenge_book::is_asked_for(bytes) || challenge_book::read_notice(bytes)) return {};
  if (const auto denied = detail::decode_denial(bytes)) return explain(*denied);

  const shared_secret secret = shared_secret::from_text("sesame").value();
  challenge_book book;
  const auto challenge = challenge_book::read_notice(book.issue()).value();
  const detail::secret_proof client{secret, challenge, {}};
  expects(!client.is_answered_by(bytes), "no answer is right by chance");
  // So that the check gets as far as the tag.
  constexpr std::size_t id_offset = detail::channel_greeting::wire_size;
  std::vector request(bytes.begin(), bytes.end());
  if (request.size() >= id_offset + challenge_book::id_size)
    std::copy_n(challenge.begin(), challenge_book::id_size, &request[id_offset]);
  const auto checked = detail::secret_proof::check_request(secret, request, book);
  expects(!checked, "no request is right by chance");
  return checked.error();
}

result<void> feed_resp(input bytes) {
  simulation world;
  const result<std::string> whole = world.run(replies_to(bytes, bytes.size()));
  expects(world.run(replies_to(bytes, 3)).value_or("?") == whole.value_or("?"),
          "how the input is split changes no reply");
  return without_value(whole);
}

}  // namespace

std::vector<target> value_targets() {
  constexpr errc violation = errc::protocol_violation;
  const std::string connect = "'adv' 01 01 00 10 10 01000000 ";
  return {
      {"greeting",
       feed_greeting,
       {{{}, connect + "'advc' 01 00 0d00 80200000 60ea0000 0000004000000000"},
        {{}, "'adv' 01 05 00 00 00 3412 0000 '0123456789abcdef01234567'"},
        {violation, connect + "'advc' 01 00 0d00 01000000 60ea0000"},
        {violation, "'GET / HTTP/1.1'"},
        {errc::unsupported, "'adv' 02 01"}}},
      {"setup",
       feed_setup,
       {{{}, "'adv' 01 08"},
        {{}, "'adv' 01 06 00" + std::string(436, '0') + "11000000 00000000 0000 0004 01 07"},
        {violation, "'adv' 01 01"},
        {violation, "'adv' 01 09"}}},
      {"settings",
       feed_settings,
       {{{}, "'mlx5_0:1, mlx5_1~~10.1.0.0/16'"},
        {{}, "'~~0x3'"},
        {errc::invalid_argument, "'mlx5_0:0'"},
        {errc::invalid_argument, "'~~::/129'"}}},
      {"recv_buf_resp_extra",
       feed_extra,
       {{{}, "0a02 'hi' 1001 1d01020304 210102030405060708 2b 0801 2c 0a01 '!'"},
        {violation, "0a ffffffffffffffff7f 'x'"},
        {violation, "0a05 'cut'"}}},
      {"resp",
       feed_resp,
       {{{}, "'*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$1\r\n7\r\nINCR k\r\nMGET k \"a\\x41\"\r\nDEL k\r\n'"},
        {{}, "'MSET a 1 b 2\nEXISTS a b\nGET a\nPING\nECHO x\nCONFIG GET save\nQUIT\n'"},
        {violation, "'*1\r\n$9999999999999\r\n'"},
        {violation, "'*9999999999\r\n'"}}},
      {"resp_login",
       feed_login,
       {{{}, "'*3\r\n$4\r\nAUTH\r\n$7\r\ndefault\r\n$6\r\nsesame\r\nSET a 1\nGET a\n'"},
        {errc::permission_denied, "'SET a 1\nAUTH barley\nINCR a\nAUTH\nQUIT\n'"}}},
      {"secret",
       feed_secret,
       {{{}, "'adv:challenge' 0000"},
        {{}, "'adv:challenge' '0123456789abcdef'"},
        {errc::permission_denied, "'advs' 03"},
        {errc::permission_denied, "'advc' 01 10" + std::string(100, '0')}}},
      {"address",
       feed_address,
       {{{}, "'rdma://[fe80::1]:7471'"},
        {{}, "'host.example:0'"},
        {{}, "'tcp://10.0.0.1:80'"},
        {{}, "'shm://a-b_c.d'"},
        {errc::invalid_address, "'tcp://10.1:65536'"},
        {errc::invalid_address, "'sim://two\nlines'"}}},
  };
}

}  // namespace adverb::fuzz
