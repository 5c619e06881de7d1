#pragma once

#include <adverb/net/channel_callbacks.hpp>
#include <adverb/runtime/detail/pinned.hpp>

#include <list>

namespace adverb::detail {

/// Sends small messages that no task waits for, such as a cancel, which may outlive its call.
class notice_queue : pinned {
 public:
  explicit notice_queue(channel& to) noexcept : channel_(to) {}
  ~notice_queue();

  /// Whether the channel has taken them all.
  [[nodiscard]] bool empty() const noexcept { return waiting_.empty(); }
  /// Throws `std::bad_alloc`.
  void send(message content);

 private:
  struct notice : pinned {
    notice(notice_queue& queue, message bytes) noexcept
        : owner(queue),
          content(std::move(bytes)),
          send(queue.channel_, content.bytes(), callback<>::to<&notice::forget>(this)) {}
    void forget() noexcept { owner.waiting_.erase(place); }

    notice_queue& owner;
    std::list<notice>::iterator place;
    message content;
    callback_send send;
  };

  channel& channel_;
  std::list<notice> waiting_;
};

}  // namespace adverb::detail
