#pragma once

#include <adverb/runtime/detail/callback.hpp>
#include <adverb/runtime/detail/counted.hpp>
#include <adverb/runtime/detail/intrusive_list.hpp>
#include <adverb/runtime/internal/shutdown_hook.hpp>
#include <adverb/verbs/counters.hpp>

namespace adverb::detail {

class completion_engine;

/// A connection's place among those of its reactor.
struct open_connection : list_node {
  callback<connection_counters&> add_counters_to;
};

/// What this layer keeps for each reactor. It is made on first use.
class reactor_context final : public counted {
 public:
  static reactor_context& current();

  intrusive_list<completion_engine> engines;
  intrusive_list<open_connection> connections;
  /// Without the counters of `connections`, which each adds as it ends.
  reactor_counters counters;

 private:
  void on_reactor_shutdown() noexcept;

  counted_ptr<reactor_context> until_shutdown_{this};
  shutdown_hook on_shutdown_{callback<>::to<&reactor_context::on_reactor_shutdown>(this)};
};

}  // namespace adverb::detail
