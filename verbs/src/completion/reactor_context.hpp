#pragma once

#include <adverb/runtime/detail/callback.hpp>
#include <adverb/runtime/detail/intrusive_list.hpp>
#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/verbs/counters.hpp>

#include <cstdint>

namespace adverb::detail {

class completion_engine;

/// A connection's place among those of its reactor.
struct open_connection : list_node {
  callback<connection_counters&> add_counters_to;
};

/// What this layer keeps for each reactor. It owns nothing and has no shutdown hook, so a plug-in
/// can be unloaded while its host's reactor runs on.
class reactor_context : pinned {
 public:
  static reactor_context& current() noexcept;

  intrusive_list<completion_engine> engines;
  intrusive_list<open_connection> connections;
  /// Without the counters of `connections`, which each adds as it ends.
  reactor_counters counters;

 private:
  std::uint64_t reactor_serial_ = 0;
};

}  // namespace adverb::detail
