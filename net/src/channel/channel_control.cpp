#include <adverb/net/channel_budget.hpp>
#include <adverb/net/channel_control.hpp>

#include "channel/grant/grant_state.hpp"
#include "channel_state.hpp"

namespace adverb {

channel_control::channel_control(const channel& controlled) noexcept
    : state_(&detail::channel_state::of(controlled)) {}

void channel_control::let_messages_overtake() noexcept { state_->let_messages_overtake(); }
void channel_control::let_transfers_take_turns() noexcept { state_->let_transfers_take_turns(); }
void channel_control::survive_full_heap() noexcept { state_->reader().survive_full_heap(); }

std::optional<channel_control::message_head> channel_control::take_dropped_head() noexcept {
  return state_->reader().take_dropped_head();
}

task<result<grant>> channel_control::expose_for_message(lent_memory memory) {
  return make_grant(state_->grants(), memory, detail::grant_user::call);
}

channel_control::phase channel_control::current_phase() const noexcept {
  if (state_->is_ending()) return phase::ending;
  return state_->is_server_stopping() ? phase::draining : phase::open;
}

void channel_control::set_draining(bool on) noexcept { state_->reader().drain(on); }
void channel_control::fail(const error& reason) noexcept { state_->on_fault(reason); }
void channel_control::log(const error& failure) const noexcept { state_->report(failure); }
duration channel_control::handshake_timeout() const noexcept { return state_->handshake_timeout(); }

server_budget::server_budget(std::uint64_t bytes)
    : shared_(std::make_shared<detail::memory_budget>(bytes,
                                                      std::make_shared<detail::shortage_log>())) {}

channel_budget::channel_budget(const channel& peer) noexcept
    : state_(&detail::channel_state::of(peer)) {}

void channel_budget::join(const server_budget& budget) noexcept {
  if (state_->account().budget() == nullptr) state_->join(budget.shared_);
}

memory_charge channel_budget::take_message_charge() noexcept {
  return state_->reader().take_charge();
}

memory_charge channel_budget::charge(std::uint64_t bytes) noexcept {
  return state_->account().charge_small(bytes);
}

bool channel_budget::is_over_share() const noexcept {
  return state_->account().has_too_many_small();
}

std::optional<memory_charge> channel_budget::try_charge_buffer(std::uint64_t bytes) noexcept {
  return state_->account().try_charge_buffer(bytes);
}

std::optional<memory_charge> channel_budget::try_charge_reply(std::uint64_t bytes) noexcept {
  return state_->account().try_charge_reply(bytes);
}

std::optional<memory_charge> channel_budget::try_charge_made_reply(
    std::uint64_t bytes, std::uint64_t reserved) noexcept {
  return state_->account().try_charge_made_reply(bytes, reserved);
}

event& channel_budget::room() noexcept { return state_->account().room(); }

error channel_budget::exhausted() const noexcept {
  const detail::memory_budget* const budget = state_->account().budget();
  return budget != nullptr ? budget->exhausted() : errc::out_of_resources;
}

}  // namespace adverb
