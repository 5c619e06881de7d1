#include "reactor_context.hpp"

#include <adverb/runtime/internal/never_destroyed.hpp>
#include <adverb/runtime/reactor.hpp>

#include <utility>

#include "completion_engine.hpp"

namespace adverb::detail {

reactor_context& reactor_context::current() noexcept {
  static thread_local never_destroyed<reactor_context> context;
  // The thread's last reactor has ended its connections, so only the counters are left of it.
  const std::uint64_t serial = serial_of_this_reactor();
  if (std::exchange(context->reactor_serial_, serial) != serial) context->counters = {};
  return *context;
}

}  // namespace adverb::detail
