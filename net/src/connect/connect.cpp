#include <adverb/net/address.hpp>
#include <adverb/net/connect.hpp>
#include <adverb/runtime/internal/out_of_memory.hpp>

#include <optional>
#include <vector>

#include "dial.hpp"

namespace adverb {
namespace {

/// Without `private_data`, it stops short of the handshake.
task<result<queue_pair>> connect_to(result<address> peer, detail::queue_pair_setup setup,
                                    std::optional<std::vector<std::byte>> private_data) {
  if (!peer) co_return peer.error().with_operation("connect");
  if (private_data) {
    const result<void> fits = detail::check_private_data(*private_data, max_connect_private_data);
    if (!fits) co_return fits.error().with_operation("connect to").with_peer(peer->to_string());
  }
  std::optional<queue_pair> connection;
  const detail::handshake finish = [&](queue_pair made) -> task<result<void>> {
    result<void> established;
    if (private_data) established = co_await made.establish(*private_data);
    if (established) connection = std::move(made);
    co_return established;
  };
  const result<void> dialled = co_await detail::dial(*peer, setup, finish);
  if (!dialled) co_return dialled.error();
  co_return std::move(*connection);
}

}  // namespace

task<result<queue_pair>> prepare_connection(std::string_view to,
                                            const queue_pair_options& options) {
  return detail::or_out_of_memory("connect", [&] {
    return connect_to(address::parse(to), detail::queue_pair_setup{options}, std::nullopt);
  });
}

task<result<queue_pair>> connect(std::string_view to, const queue_pair_options& options,
                                 std::span<const std::byte> private_data) {
  return detail::or_out_of_memory("connect", [&] {
    return connect_to(address::parse(to), detail::queue_pair_setup{options},
                      std::vector(private_data.begin(), private_data.end()));
  });
}

}  // namespace adverb
