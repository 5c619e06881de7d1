#include "grant_book.hpp"

#include <adverb/runtime/stop.hpp>

#include <array>

#include "channel/link/progress_shield.hpp"

namespace adverb::detail {

void grant_book::add(open_key& entry) {
  if (!keys_) keys_ = std::make_unique<given_keys>(*this);
  granted_.push_back(entry);
  granted_bytes_ += entry.bytes;
  if (ended_) return entry.settle(false);
  if (entry.region != nullptr) note_new_use();
}

void grant_book::note_registration(std::uint32_t key) {
  // The built-in device draws all 32 bits at random.
  if (!memory_.is_slow()) return;
  keys_->history.add(key);
  keys_->latest = {key, keys_->latest.front()};
}

void grant_book::name(open_key& entry, std::uint32_t key) {
  keys_->by_name.insert_or_assign(key, &entry);
  entry.name = key;
}

void grant_book::remove(open_key& entry) noexcept {
  if (!entry.linked()) return;
  entry.unlink();
  granted_bytes_ -= entry.bytes;
  // A key that died with its region may be another grant's by now.
  auto& by_name = keys_->by_name;
  const auto named = entry.name ? by_name.find(*entry.name) : by_name.end();
  if (named != by_name.end() && named->second == &entry) by_name.erase(named);
}

task<void> grant_book::await_idle(window_pool::lease window) {
  promise_base* const self = co_await this_promise{};
  release_progress progress{meter_, grace_period_, granted_bytes_};
  const progress_boundary boundary{*self, progress, grace_period_};
  const result<void> waited = co_await window->idle.wait();
  if (waited) co_return;
  port_.end_soon(error{errc::disconnected}.with_cause(
      "the connection was ended because a stopped grant's key could not be changed in time"));
  co_await await_end();
}

task<void> grant_book::await_end() {
  promise_base* const self = co_await this_promise{};
  const stop_boundary unstoppable{*self, duration::max()};
  while (!ended_) {
    changed_.reset();
    static_cast<void>(co_await changed_.wait());
  }
}

task<void> grant_book::await_release(open_key& entry) {
  promise_base* const self = co_await this_promise{};
  stop_boundary boundary{*self, duration::max()};
  release_progress progress{meter_, grace_period_, granted_bytes_};
  grace_timer grace{progress, grace_period_,
                    callback<>::to<&stop_boundary::request_stop>(&boundary)};
  grace.start();
  static_cast<void>(co_await entry.settled.wait());
}

void grant_book::list_regions(region_visitor visit) {
  for (const open_key& entry : granted_) {
    if (!entry.settled.is_set()) visit(region_name::of(entry.region));
  }
}

void grant_book::on_release(std::span<const std::byte> keys) noexcept {
  for (std::uint32_t key = 0; keys_ && keys.size() >= sizeof key; keys = keys.subspan(sizeof key)) {
    get<0>(keys.first<sizeof key>(), key);
    if (const auto found = keys_->by_name.find(key); found != keys_->by_name.end())
      found->second->settle(true);
  }
  outbox_.signal(packet_flag::release_seen);
}

task<result<void>> grant_book::release(std::uint32_t key) {
  unsent_.push_back({key, transfers_.position()});
  const std::uint64_t own = sent_ + unsent_.size();
  resume();
  while (confirmed_ < own) {
    if (ended_) co_return error{errc::disconnected};
    changed_.reset();
    const result<void> waited = co_await changed_.wait();
    if (!waited) co_return waited;
  }
  co_return {};
}

void grant_book::send_releases() noexcept {
  constexpr std::size_t keys_in_any_packet = 120;
  if (confirmed_ < sent_) return;
  std::array<std::uint32_t, keys_in_any_packet> body;
  std::size_t count = 0;
  for (const unsent_release& each : unsent_) {
    if (count == body.size() || !transfers_.has_passed(each.after_transfers, each.key)) break;
    body[count++] = swap_if_big_endian(each.key);
  }
  const auto keys = std::span{body}.first(count);
  if (keys.empty() || !outbox_.send_control(packet_flag::release, std::as_bytes(keys))) return;
  sent_ += keys.size();
  unsent_.erase(unsent_.begin(), unsent_.begin() + std::ssize(keys));
}

bool grant_book::on_confirmation() noexcept {
  changed_.set();
  if (std::exchange(confirmed_, sent_) == sent_) return false;
  resume();
  return true;
}

void grant_book::on_ended() noexcept {
  ended_ = true;
  end_uses();
  if (keys_) keys_->windows.on_ended();
  changed_.set();
  for (open_key& each : granted_) each.settle(false);
}

}  // namespace adverb::detail
