#include <adverb/runtime/reactor.hpp>

#include "memory/region_state.hpp"
#include "reactor_context.hpp"

namespace adverb {

reactor_counters reactor_counters::current() {
  detail::reactor_context& context = detail::reactor_context::current();
  reactor_counters counted = context.counters;
  for (const detail::open_connection& each : context.connections) {
    ++counted.connections;
    each.add_counters_to(counted.total);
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
