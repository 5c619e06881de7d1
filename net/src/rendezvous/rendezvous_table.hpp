#pragma once

#include <adverb/net/grant.hpp>
#include <adverb/net/rpc_server.hpp>
#include <adverb/runtime/event.hpp>
#include <adverb/runtime/reactor.hpp>

#include <map>
#include <optional>
#include <string>

#include "rendezvous_wire.hpp"

namespace adverb::detail {

/// One key, from the arrival of its first side to its outcome.
struct handover final : counted {
  std::string key;
  std::optional<registered_slice> buffer;  ///< Valid only while there is no outcome.
  std::optional<std::uint64_t> wanted_bytes;
  bool may_copy = false;  ///< The CPU is known to be able to read the buffer.
  std::optional<grant> exposed;
  std::optional<result<void>> outcome;
  event matched;  ///< Both sides are there, or it has ended.
  event ended;
  /// While a grant is being made, the device may be at the buffer even if there is an outcome.
  bool is_exposing = false;
  event exposing_over;
};

/// Where producers and consumers meet, and the methods by which consumers get there.
class rendezvous_table final : public counted {
 public:
  static task<result<void>> provide(counted_ptr<rendezvous_table> self, std::string key,
                                    registered_slice buffer, buffer_hold hold);
  static task<void> serve(counted_ptr<rendezvous_table> self, channel consumer);

  rendezvous_table();
  void on_handle_gone() noexcept override { abort("the rendezvous was destroyed"); }
  void abort(std::string_view reason);

 private:
  class consumer_state;

  task<result<message>> meet(rpc_context& call, message request);
  task<result<message>> send_chunk(rpc_context& call, message request);
  task<result<message>> finish(rpc_context& call, message request);

  /// Leaves `own` with a grant or an outcome, unless its buffer can go in responses instead.
  task<void> choose_path(handover& own, channel& consumer, wanted_path wanted);

  result<counted_ptr<handover>> find_or_add(std::string_view key);
  void match_if_ready(handover& both);
  /// Keeps the first outcome.
  void end(handover& one, const result<void>& outcome) noexcept;

  const reactor* home_ = &reactor::current();
  rpc_server methods_;
  std::map<std::string_view, counted_ptr<handover>> open_;
  std::optional<error> aborted_;
};

}  // namespace adverb::detail
