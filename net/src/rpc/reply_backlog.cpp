#include "reply_backlog.hpp"

#include <algorithm>

namespace adverb::detail {
namespace {

/// One method may have both small and large replies, so a few large ones must not fill an account.
/// Four of up to 128 MiB don't.
std::size_t weight_of(std::size_t reply_bytes) noexcept {
  constexpr std::size_t counted_in_full = std::size_t{16} << 20U;
  return std::min(reply_bytes, std::max(counted_in_full, reply_bytes / 8));
}

}  // namespace

reply_backlog::entry::entry(reply_backlog& backlog, account& charged,
                            std::size_t reply_bytes) noexcept
    : backlog_(backlog), account_(charged), bytes_(weight_of(reply_bytes)) {
  account_.unsent_bytes += bytes_;
  backlog_.unsent_bytes_ += bytes_;
}

reply_backlog::entry::~entry() {
  account_.unsent_bytes -= bytes_;
  backlog_.unsent_bytes_ -= bytes_;
  backlog_.reply_went_.set();
}

reply_backlog::account& reply_backlog::account_of(std::string_view method,
                                                  std::size_t request_bytes) {
  // The classes end at 4 KiB, 64 KiB, 1 MiB and so on.
  int size_class = 0;
  for (; request_bytes > small_reply_bytes; request_bytes /= 16) ++size_class;
  return accounts_[{method, size_class}];
}

task<result<void>> reply_backlog::wait_for_room(account& own) {
  ++own.waiting_calls;
  ++waiting_calls_;
  result<void> waited = co_await own.first_in_line.acquire();
  if (waited) {
    while (waited && !has_room(own)) {
      reply_went_.reset();
      waited = co_await reply_went_.wait();
    }
    own.first_in_line.release();
  }
  --own.waiting_calls;
  --waiting_calls_;
  co_return waited;
}

}  // namespace adverb::detail
