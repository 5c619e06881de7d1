#include <adverb/runtime/detail/stop_boundary.hpp>
#include <adverb/runtime/internal/slow_call.hpp>
#include <adverb/verbs/region.hpp>

#include "region_state.hpp"

namespace adverb {
namespace {

task<void> deregister(std::unique_ptr<detail::region_state> state) {
  if (state) state->retire();
  if (state && state->deregisters_slowly()) {
    detail::promise_base* const self = co_await detail::this_promise{};
    const detail::stop_boundary unstoppable{*self, duration::max()};
    try {
      auto destroying =
          detail::run_slow_work([&state] { state.reset(); }, detail::running_job::await);
      static_cast<void>(co_await destroying);
    } catch (const std::bad_alloc&) {
      state.reset();
    }
  }
  state.reset();
}

}  // namespace

region::region(std::unique_ptr<detail::region_state> state) noexcept
    : state_(std::move(state)), whole_(state_->range.bytes(), {state_.get(), nullptr}) {}

region::region(region&& other) noexcept
    : state_(std::move(other.state_)), whole_(std::exchange(other.whole_, {})) {}

region& region::operator=(region&& other) noexcept {
  state_ = std::move(other.state_);
  whole_ = std::exchange(other.whole_, {});
  return *this;
}

region::~region() = default;

task<void> region::deregister_async() {
  whole_ = {};
  return deregister(std::move(state_));
}

ibv_mr* region::native_handle(const device& on) const noexcept {
  if (!state_ || state_->domain_handle.native_handle(on) == nullptr) return nullptr;
  return state_->natives[*state_->domain->index_of(on)].get();
}

}  // namespace adverb
