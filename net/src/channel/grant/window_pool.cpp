#include "window_pool.hpp"

#include <adverb/runtime/internal/rare_state.hpp>

#include <memory>
#include <vector>

namespace adverb::detail {

window_pool::window_pool(const protocol_port& port, const connection_memory& memory,
                         key_history& history, callback<const error&> abort_channel) noexcept
    : port_(port),
      memory_(memory),
      history_(history),
      abort_channel_(abort_channel),
      is_ending_(port.is_ending()) {
  port_.call_when_ending(callback<>::to<&window_pool::on_ending>(this));
}

bool window_pool::has_spare() noexcept {
  if (std::exchange(spent_in_, history_.generation()) != history_.generation()) {
    spare_.splice(spare_.end(), spent_);
  }
  while (!spare_.empty() && !history_.successor_of(spare_.front().window.key())) {
    spent_.splice(spent_.end(), spare_, spare_.begin());
  }
  return !spare_.empty();
}

task<result<void>> window_pool::add_spare() {
  auto allocating = memory_.run([this] { return memory_window::allocate(memory_); });
  result<driver::owned<ibv_mw>> native = co_await allocating;
  if (!native) co_return native.error();
  if (is_ending_) {
    memory_.dispose(std::move(*native));
    co_return error{errc::disconnected};
  }
  spare_.emplace_front(memory_, std::move(*native));
  co_return {};
}

std::optional<window_pool::lease> window_pool::try_bind(const registered_slice& memory,
                                                        access allowed) {
  if (!has_spare()) return std::nullopt;
  const auto chosen = spare_.begin();
  const std::uint32_t key = *history_.successor_of(chosen->window.key());
  history_.add(key);
  if (!chosen->window.attach(memory, allowed)) return std::nullopt;
  note_rare_state("window bound");
  lent_.splice(lent_.end(), spare_, chosen);
  chosen->is_bound = true;
  post(*chosen, chosen->window.bind(key));
  return chosen;
}

void window_pool::invalidate(lease bound) noexcept {
  if (std::exchange(bound->is_bound, false)) post(*bound, bound->window.invalidate());
}

void window_pool::post(pooled_window& own, const std::optional<ibv_send_wr>& request) noexcept {
  if (!request) return;
  own.idle.reset();
  if (!port_.post_local(own.request, *request)) return own.on_request_ended();
  note_new_use();
}

void window_pool::give_back(lease invalidated) noexcept {
  constexpr std::size_t most_spare = 64;
  const bool is_whole = invalidated->window.detach();
  if (is_whole && spare_.size() < most_spare) {
    return spare_.splice(spare_.begin(), lent_, invalidated);
  }
  invalidated->window.dispose();
  lent_.erase(invalidated);
}

void window_pool::destroy(lease any) noexcept {
  if (any->request.in_flight()) {
    abort_channel_(error{errc::disconnected}.with_cause(
        "the connection was ended because a grant was destroyed while its key was changing"));
  }
  if (are_dying_) port_.finish_ending();
  lent_.erase(any);
}

void window_pool::list_regions(region_visitor visit) {
  for (const pooled_window& each : lent_) {
    if (are_dying_ || each.request.in_flight()) visit(region_name::of(each.window.region()));
  }
}

void window_pool::on_region_destroyed() noexcept {
  are_dying_ ? port_.finish_ending() : abort_channel_(region_destroyed_error());
}

// A queue pair can't be destroyed while a window is bound through it.
void window_pool::close_lent() noexcept try {
  if (lent_.empty()) return;
  const auto natives = std::make_shared<std::vector<memory_window::natives>>();
  natives->reserve(lent_.size());
  for (pooled_window& each : lent_) natives->push_back(each.window.close());
  port_.drop_before_queue_pair(natives);
  are_dying_ = true;
  note_new_use();
} catch (const std::bad_alloc&) {
  for (pooled_window& each : lent_) each.window.close();
}

void window_pool::on_ended() noexcept {
  are_dying_ = false;
  end_uses();
}

void window_pool::on_ending() noexcept {
  is_ending_ = true;
  end_uses();
  close_lent();
  spare_.splice(spare_.end(), spent_);
  for (pooled_window& each : spare_) each.window.dispose();
  spare_.clear();
}

}  // namespace adverb::detail
