#include <adverb/runtime/internal/rare_state.hpp>

#include "reply_backlog.hpp"

#include <algorithm>

namespace adverb::detail {
namespace {

/// For a method that has not replied yet. It lets 33 of a connection's calls start.
constexpr std::size_t first_guess_bytes = std::size_t{2} << 20U;

/// A handler may be waiting for a call that is held back, so a guess counts only for this long.
duration patience_for(bool is_known, unsigned doubts) noexcept {
  if (is_known) return std::chrono::seconds{2};
  return doubts == 0 ? std::chrono::milliseconds{1000} : std::chrono::milliseconds{250};
}

/// One method may have both small and large replies, so a few large ones must not fill an account.
/// Four of up to 128 MiB don't.
std::size_t weight_of(std::size_t reply_bytes) noexcept {
  constexpr std::size_t counted_in_full = std::size_t{16} << 20U;
  return std::min(reply_bytes, std::max(counted_in_full, reply_bytes / 8));
}

}  // namespace

reply_backlog::account& reply_backlog::account_of(std::string_view method,
                                                  std::size_t request_bytes) {
  // The classes end at 4 KiB, 64 KiB, 1 MiB and so on.
  int size_class = 0;
  for (; request_bytes > small_reply_bytes; request_bytes /= 16) ++size_class;
  return accounts_[{method, size_class}];
}

task<result<void>> reply_backlog::entry::wait_for_stated_room(std::size_t reply_bytes) {
  drop_guess();
  if (!std::exchange(is_stated_, true)) estimate_.learn(0);
  if (reply_bytes <= reply_estimate::negligible_bytes) co_return {};
  co_return co_await wait_for_room(reply_bytes);
}

task<result<void>> reply_backlog::entry::wait_for_room(std::optional<std::size_t> stated_bytes) {
  if (account_.waiting_calls == 0 && try_reserve(stated_bytes)) co_return {};
  ++account_.waiting_calls;
  ++backlog_.waiting_calls_;
  result<void> waited = co_await account_.first_in_line.acquire();
  if (waited) {
    event& room = backlog_.memory_.room();
    while (waited && !try_reserve(stated_bytes)) {
      room.reset();
      waited = co_await room.wait();
    }
    account_.first_in_line.release();
  }
  --account_.waiting_calls;
  --backlog_.waiting_calls_;
  co_return waited;
}

bool reply_backlog::entry::try_reserve(std::optional<std::size_t> stated_bytes) noexcept {
  if (!backlog_.has_room(account_)) return false;
  const std::optional<std::size_t> known = stated_bytes ? stated_bytes : estimate_.bytes();
  doubts_ = stated_bytes ? 0 : account_.doubts;
  const std::size_t bytes = known.value_or(first_guess_bytes) >> (2 * doubts_);
  if (bytes <= reply_estimate::negligible_bytes) return true;
  // A peer's first call of a new method does not wait for other peers on a mere guess.
  if (known || account_.bytes > 0) {
    std::optional<memory_charge> charge = backlog_.memory_.try_charge_reply(bytes);
    if (!charge) return false;
    reserved_ = std::move(*charge);
  }
  count(bytes);
  if (!stated_bytes) patience_.start(deadline_after(patience_for(known.has_value(), doubts_)));
  return true;
}

bool reply_backlog::entry::try_keep(std::size_t reply_bytes) noexcept {
  patience_.cancel();
  if (!is_stated_) estimate_.learn(reply_bytes);
  count(reply_bytes > small_reply_bytes ? reply_bytes : 0);
  request.shrink_to(reply_bytes);
  reserved_.shrink_to(reply_bytes - request.bytes());
  const std::size_t rest = reply_bytes - request.bytes() - reserved_.bytes();
  if (reply_bytes <= reply_estimate::negligible_bytes) {
    if (reply_bytes > small_reply_bytes) excess_ = backlog_.memory_.charge(rest);
    return true;
  }
  account_.doubts = 0;
  std::optional<memory_charge> charge =
      backlog_.memory_.try_charge_made_reply(rest, reserved_.bytes());
  if (charge) excess_ = std::move(*charge);
  return charge.has_value();
}

void reply_backlog::entry::drop_guess() noexcept {
  patience_.cancel();
  reserved_ = {};
  count(0);
}

void reply_backlog::entry::doubt_guess() noexcept {
  note_rare_state("handler outlasted the guess at its reply");
  account_.doubts = std::max(account_.doubts, doubts_ + 1);
  drop_guess();
}

void reply_backlog::entry::count(std::size_t reply_bytes) noexcept {
  const std::size_t before = std::exchange(weight_, weight_of(reply_bytes));
  account_.bytes = account_.bytes - before + weight_;
  backlog_.bytes_ = backlog_.bytes_ - before + weight_;
  if (weight_ < before) backlog_.memory_.room().set();
}

}  // namespace adverb::detail
