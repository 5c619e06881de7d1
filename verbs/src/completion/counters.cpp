#include <adverb/runtime/reactor.hpp>

#include "queue/queue_pair_state.hpp"
#include "tally.hpp"

namespace adverb {

reactor_counters& detail::reactor_tally() noexcept {
  // The thread's next reactor starts afresh, as this one's going takes it out of the list.
  struct lodger {
    void on_reactor_shutdown() noexcept {}
    reactor_counters counted;
    shutdown_hook on_shutdown{callback<>::to<&lodger::on_reactor_shutdown>(this)};
  };
  static thread_local never_destroyed<lodger> own;
  if (!own->on_shutdown.linked()) {
    own->counted = {};
    own->on_shutdown.enable();
  }
  return own->counted;
}

void detail::add_to(connection_counters& total, const connection_counters& more) noexcept {
  total.operations += more.operations;
  total.bytes_sent += more.bytes_sent;
  total.bytes_received += more.bytes_received;
  total.doorbells += more.doorbells;
  total.credit_stalls += more.credit_stalls;
  total.errors += more.errors;
}

reactor_counters reactor_counters::current() {
  reactor_counters counted = detail::reactor_tally();
  for (const detail::queue_pair_state& each : detail::queue_pair_state::open_connections()) {
    ++counted.connections;
    detail::add_to(counted.total, each.counters());
  }
  counted.total.registered_bytes =
      detail::bytes_registered_in_process.load(std::memory_order_relaxed);
  counted.sleeps = detail::sleeps_of_this_reactor();
  return counted;
}

std::string to_string(const connection_counters& counted) {
  return fmt::format(
      "{} operations, {} bytes sent, {} bytes received, {} doorbells, {} credit stalls, {} errors, "
      "{} bytes registered",
      counted.operations, counted.bytes_sent, counted.bytes_received, counted.doorbells,
      counted.credit_stalls, counted.errors, counted.registered_bytes);
}

std::string to_string(const reactor_counters& counted) {
  return fmt::format("{} connections, {}, {:.1f} completions per poll, {} sleeps",
                     counted.connections, counted.total, counted.completions_per_poll(),
                     counted.sleeps);
}

}  // namespace adverb
