#pragma once

#include <adverb/net/rpc_server.hpp>
#include <adverb/runtime/scope.hpp>
#include <adverb/runtime/semaphore.hpp>

#include <array>
#include <optional>
#include <vector>

#include "reply_backlog.hpp"
#include "rpc_wire.hpp"

namespace adverb::detail {

/// One connection's calls, at the server.
///
/// One task at a time is the reader. It takes a request, runs the handler and sends the reply, all
/// by itself. Only if that makes it wait does it spawn the next reader, and then it ends with its
/// call. So a call that never waits costs no task and no trip through the scheduler.
class rpc_session : pinned {
 public:
  rpc_session(const rpc_server& server, channel& peer) noexcept;

  /// The body of a scope, which ends when there are no more requests and all are answered.
  task<void> operator()(scope& tasks) {
    tasks_ = &tasks;
    return read_and_answer(false);
  }

 private:
  using method_entry = decltype(rpc_server::handlers_)::value_type;
  struct open_call;
  class reader_role;

  struct slot {
    open_call* call = nullptr;
    /// The id of a cancel that matched no open call, until the slot's next call. Either it was
    /// late, or it overtook a large request.
    std::optional<std::uint32_t> unmatched_cancel;
  };

  task<void> read_and_answer(bool yields_first);
  void spawn_reader() noexcept;
  void on_receive_failed(const error& reason);
  void take_cancels(std::span<const std::byte> bytes);
  void cancel(std::uint32_t id);

  /// Ends the connection if the client may not use the slot.
  bool check_slot(std::uint32_t id);
  bool check_unusual_slot(std::uint32_t id);
  /// Null if it is beyond the server's limit.
  slot* slot_of(std::uint32_t id);
  /// Null if there is none of that name.
  const method_entry* find_method(std::string_view name) noexcept;
  reply_backlog::account& account_of(const open_call& call);
  bool may_start(const open_call& call);
  /// Waits until the handler may start, or gives the reason why it never will.
  task<result<void>> admit(const open_call& call, std::string_view method);
  static std::optional<time_point> start_deadline(open_call& call);
  error report_exception() const;

  /// Gives an error if the call must be answered with that instead.
  task<result<void>> send_large_reply(const open_call& call, const message& reply);
  task<void> send_failure(std::uint32_t id, error failure, bool expired);
  void end_call() noexcept;

  [[nodiscard]] std::size_t open_calls() const noexcept {
    return server_.options_.max_calls - call_permits_.available();
  }

  const rpc_server& server_;
  channel& peer_;
  /// Up to this size a reply is neither counted, nor stopped, nor too large for the channel.
  std::size_t small_reply_bytes_;
  scope* tasks_ = nullptr;
  semaphore call_permits_;
  std::vector<slot> slots_;
  /// A cache in front of the server's map, by a hash of the name.
  std::array<const method_entry*, 16> recent_methods_{};
  connection_states states_;
  reply_backlog backlog_;
  bool draining_ = false;
};

}  // namespace adverb::detail
