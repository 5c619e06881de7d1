#include "reactor_context.hpp"

#include <utility>

#include "completion_engine.hpp"

namespace adverb::detail {
namespace {

constinit thread_local reactor_context* this_thread_context = nullptr;

}  // namespace

reactor_context& reactor_context::current() {
  if (this_thread_context == nullptr) {
    this_thread_context = new reactor_context;
    this_thread_context->on_shutdown_.enable();
  }
  return *this_thread_context;
}

void reactor_context::on_reactor_shutdown() noexcept {
  this_thread_context = nullptr;
  // The engines keep it until their connections, too, have ended.
  const counted_ptr<reactor_context> last = std::move(until_shutdown_);
}

}  // namespace adverb::detail
