#include "rpc_wire.hpp"

#include <adverb/net/channel_control.hpp>
#include <adverb/net/rpc_client.hpp>
#include <adverb/verbs/internal/wire_features.hpp>
#include <adverb/verbs/internal/wire_version.hpp>

#include <algorithm>

namespace adverb::detail {
namespace {

constexpr std::uint8_t rpc_version = 1;
constexpr std::array<std::string_view, 2> rpc_feature_names{"outcomes", "streams"};
using hello_bytes = std::array<std::byte, 12>;
using application_code_bytes = std::array<std::byte, sizeof(std::uint32_t)>;

hello_bytes hello_of(role side, rpc_terms terms) noexcept {
  hello_bytes wire{std::byte{'a'}, std::byte{'d'}, std::byte{'v'}, std::byte{'r'}};
  put<4>(wire, static_cast<std::uint8_t>(side));
  put<5>(wire, rpc_version);
  put<6>(wire, terms.features);
  put<8>(wire, terms.max_calls);
  return wire;
}

/// A client that has the server's hello may be making calls. So a server that drains waits for the
/// client's hello, without which it could not say that those calls never ran.
task<result<message>> receive_hello(channel& peer) {
  result<message> hello = co_await peer.receive();
  channel_control control{peer};
  if (hello != errc::cancelled || control.current_phase() != channel_control::phase::draining) {
    co_return hello;
  }
  control.set_draining(false);
  hello = co_await peer.receive();
  control.set_draining(true);
  co_return hello;
}

}  // namespace

task<result<rpc_terms>> exchange_hellos(channel& peer, role side, std::uint32_t max_calls) {
  const result<std::uint8_t> offered = offered_features("ADVERB_RPC_DISABLE", rpc_feature_names);
  if (!offered) co_return offered.error();
  const hello_bytes own = hello_of(side, {max_calls, *offered});
  const result<void> sent = co_await peer.send(own);
  if (!sent) co_return sent.error();
  const result<message> answer = co_await receive_hello(peer);
  if (!answer) co_return answer.error();

  const bool client = side == role::connecting;
  const hello_bytes expected = hello_of(client ? role::accepting : role::connecting, {});
  const error foreign =
      violation(client ? "the peer is no RPC server" : "the peer is no RPC client");
  if (answer->size() < own.size()) co_return foreign;
  const auto wire = answer->bytes().first<hello_bytes{}.size()>();
  if (!std::ranges::equal(wire.first(5), std::span{expected}.first(5))) co_return foreign;
  const result<void> known = check_version("RPC", wire[5], rpc_version);
  if (!known) co_return known.error();
  rpc_terms terms;
  get<6>(wire, terms.features);
  get<8>(wire, terms.max_calls);
  terms.features &= *offered;
  if (client && (terms.max_calls == 0 || terms.max_calls > max_call_slots)) co_return foreign;
  co_return terms;
}

message encode_failure(short_header header, const error& failure, bool has_outcomes,
                       std::uint64_t max_message_bytes) {
  const std::optional<std::int32_t> own_code = failure.application_code();
  application_code_bytes code{};
  put<0>(code, static_cast<std::uint32_t>(own_code.value_or(0)));
  header.code = failure.code();
  if (own_code) header.flags |= short_header::has_application_code;
  if (!has_outcomes) header.flags = 0;
  const auto wire = header.encode();
  const std::size_t code_size = header.has(short_header::has_application_code) ? code.size() : 0;

  std::string text = failure.message();
  text.resize(
      std::min({text.size(), longest_error_text, max_message_bytes - wire.size() - code_size}));
  const std::array<std::span<const std::byte>, 3> parts{wire, std::span{code}.first(code_size),
                                                        std::as_bytes(std::span{text})};
  return message::copy_of(parts);
}

[[gnu::noinline]] error decode_failure(const short_header& header, std::span<const std::byte> body,
                                       role sender) noexcept {
  // A later version may have more codes.
  const bool is_known = header.code >= errc::cancelled && header.code <= errc::peer_restarted;
  error failure = is_known ? header.code : errc::remote_failure;
  if (header.has(short_header::has_application_code) && body.size() >= sizeof(std::uint32_t)) {
    std::uint32_t own_code = 0;
    get<0>(body.first<sizeof own_code>(), own_code);
    failure = failure.with_application_code(static_cast<std::int32_t>(own_code));
    body = body.subspan(sizeof own_code);
  }
  const std::string_view text{reinterpret_cast<const char*>(body.data()),
                              std::min(body.size(), longest_error_text)};
  // Escaped, because the peer chose these bytes.
  if (sender == role::connecting) return failure.with_cause("the client says {:?}", text);
  failure = failure.with_cause("the server says {:?}", text);
  if (header.has(short_header::never_started)) return failure.with_attachment(not_executed{});
  try {
    return failure.with_attachment(handler_error{std::string{text}});
  } catch (const std::bad_alloc&) {
    return failure;
  }
}

}  // namespace adverb::detail
