#pragma once

#include <adverb/net/grant.hpp>
#include <adverb/net/rpc_server.hpp>
#include <adverb/runtime/event.hpp>
#include <adverb/runtime/reactor.hpp>

#include <map>
#include <optional>
#include <string>

namespace adverb::detail {

/// One key, from the arrival of its first side to its outcome.
struct handover final : counted {
  std::string key;
  std::optional<std::span<const std::byte>> buffer;  ///< Valid only while there is no outcome.
  std::optional<std::uint64_t> wanted_bytes;
  std::optional<grant> exposed;
  std::optional<result<void>> outcome;
  event matched;  ///< Both sides are there, or it has ended.
  event ended;
};

/// Where producers and consumers meet, and the methods by which consumers get there.
class rendezvous_table final : public counted {
 public:
  static task<result<void>> provide(counted_ptr<rendezvous_table> self, std::string key,
                                    std::span<const std::byte> buffer);
  static task<void> serve(counted_ptr<rendezvous_table> self, channel consumer);

  rendezvous_table();
  void on_handle_gone() noexcept override { abort("the rendezvous was destroyed"); }
  void abort(std::string_view reason);

 private:
  class consumer_state;

  task<result<message>> meet(rpc_context& call, message request);
  task<result<message>> send_chunk(rpc_context& call, message request);
  task<result<message>> finish(rpc_context& call, message request);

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
