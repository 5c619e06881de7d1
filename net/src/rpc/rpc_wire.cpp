#include "rpc_wire.hpp"

#include <adverb/verbs/internal/wire_version.hpp>

#include <algorithm>

namespace adverb::detail {
namespace {

constexpr std::uint8_t rpc_version = 1;
using hello_bytes = std::array<std::byte, 12>;

hello_bytes hello_of(role side, std::uint32_t max_calls) noexcept {
  hello_bytes wire{std::byte{'a'}, std::byte{'d'}, std::byte{'v'}, std::byte{'r'}};
  put<4>(wire, static_cast<std::uint8_t>(side));
  put<5>(wire, rpc_version);
  put<8>(wire, max_calls);
  return wire;
}

}  // namespace

task<result<std::uint32_t>> exchange_hellos(channel& peer, role side, std::uint32_t max_calls) {
  const hello_bytes own = hello_of(side, max_calls);
  const result<void> sent = co_await peer.send(own);
  if (!sent) co_return sent.error();
  const result<message> answer = co_await peer.receive();
  if (!answer) co_return answer.error();

  const bool client = side == role::connecting;
  const hello_bytes expected = hello_of(client ? role::accepting : role::connecting, 0);
  const error foreign = error{errc::protocol_violation}.with_cause(
      client ? "the peer is no RPC server" : "the peer is no RPC client");
  if (answer->size() < own.size()) co_return foreign;
  const auto wire = answer->bytes().first<hello_bytes{}.size()>();
  if (!std::ranges::equal(wire.first(5), std::span{expected}.first(5))) co_return foreign;
  const result<void> known = check_version("RPC", wire[5], rpc_version);
  if (!known) co_return known.error();
  std::uint32_t limit = 0;
  get<8>(wire, limit);
  if (client && (limit == 0 || limit > max_call_slots)) co_return foreign;
  co_return limit;
}

}  // namespace adverb::detail
