#pragma once

#include <adverb/net/channel.hpp>
#include <adverb/runtime/event.hpp>
#include <adverb/runtime/mutex.hpp>
#include <adverb/runtime/task.hpp>

#include <cstdint>
#include <list>
#include <optional>
#include <string>

#include "transfer/protocol/transfer_wire.hpp"

namespace adverb::detail::transfers {

/// The initiator's requests. They go in order over one rail's channel at a time, and those without
/// a reply go again over the next. The owner carries each out once.
class request_log : pinned {
 public:
  request_log(duration stall_limit, duration give_up_after) noexcept
      : stall_limit_(stall_limit), give_up_after_(give_up_after) {}

  /// Gives a reply that says success. If it fails, the owner may still get the request, unless
  /// `was_sent` is left false.
  /// Errors: those of a reply's status; cancelled, disconnected, peer_restarted, closed.
  task<result<reply>> call(request asked, bool* was_sent = nullptr);
  /// For a request whose reply is of no interest. It is sent however long that takes.
  void post(const request& asked);

  /// Waits until no other channel carries the requests, and then does until this one fails. `link`
  /// must last until the task is stopped.
  task<error> carry(channel& link);

  /// The owner knows nothing of the earlier requests. Those that were sent fail.
  void start_session(const error& reason) noexcept;
  /// All fail, and so do later ones.
  void close(const error& reason) noexcept;

 private:
  struct caller {
    std::optional<result<reply>> outcome;
    event answered;
  };

  struct entry {
    request asked;
    std::string text;
    caller* waiting = nullptr;
    bool is_numbered = false;
  };
  using entries = std::list<entry>;

  entries::iterator add(const request& asked);
  static void finish(entries& list, entries::iterator which, result<reply> outcome) noexcept;
  task<error> send_all(channel& link, std::uint64_t session);
  task<error> receive_all(channel& link, std::uint64_t session);

  duration stall_limit_;
  duration give_up_after_;
  /// By the channel that carries them now.
  entries unsent_;
  entries sent_;
  std::uint64_t next_serial_ = 0;
  std::uint64_t session_ = 0;
  std::size_t channels_ = 0;  ///< The one that carries them, and those that wait to.
  std::optional<error> closed_;
  mutex carrier_;
  event may_send_;
  event awaits_reply_;
};

}  // namespace adverb::detail::transfers
