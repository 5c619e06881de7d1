#pragma once

#include <adverb/net/rpc_server.hpp>
#include <adverb/runtime/scope.hpp>
#include <adverb/runtime/semaphore.hpp>

#include <array>
#include <optional>

#include "call_table.hpp"
#include "notice_queue.hpp"
#include "reply_backlog.hpp"
#include "rpc_wire.hpp"
#include "served_call.hpp"

namespace adverb::detail {

void end_for_lack_of_memory(channel_control& peer) noexcept;

/// One connection's calls, at the server.
///
/// One task at a time is the reader. It takes a request, runs the handler and sends the reply, all
/// by itself. Only if that makes it wait does it spawn the next reader, and then it ends with its
/// call. So a call that never waits costs no task and no trip through the scheduler.
class rpc_session : pinned {
 public:
  rpc_session(const rpc_server& server, channel& peer, rpc_terms terms) noexcept;

  /// The body of a scope, which ends when there are no more requests and all are answered.
  task<void> operator()(scope& tasks) {
    tasks_ = &tasks;
    return read_and_answer(false);
  }

  /// Once that scope has ended in a drain, tells the client that its other calls never ran.
  task<void> say_last_word();

  /// What `rpc_context::reserve_reply` does.
  task<result<void>> reserve_reply(served_call& call, std::size_t bytes);

 private:
  using method_entry = served_call::method_entry;
  class reader_role;

  /// A larger request has a charge from the channel, and a smaller one needs one from here.
  static constexpr std::size_t small_request_bytes = std::size_t{16} << 10U;

  task<void> read_and_answer(bool yields_first);
  void spawn_reader() noexcept;
  /// For a call that begins to wait, and so keeps its memory while others come in.
  memory_charge set_aside(const served_call& call) noexcept;
  void run_out_of_memory() noexcept;
  /// Gives false if the channel has no more requests.
  task<bool> go_on_after(error failure);
  void on_receive_failed(const error& reason);
  void stop_all_calls() noexcept;
  void announce_drain();

  /// Null if there is none of that name.
  const method_entry* find_method(std::string_view name) noexcept;
  reply_backlog::entry& entry_of(served_call& call);
  /// Whether it needs no `admit`.
  [[nodiscard]] bool may_start(const served_call& call) const noexcept;
  /// Waits until the handler may start, or gives the reason why it never will.
  task<result<void>> admit(served_call& call, std::string_view method);
  /// The part of that which needs no waiting.
  result<void> check_call(const served_call& call, std::string_view method);
  static std::optional<time_point> start_deadline(served_call& call);
  error report_exception() const noexcept;
  error report_over_share(literal operation) const noexcept;

  static void end_counting(served_call& call) noexcept;
  /// Gives an error if the call must be answered with that instead.
  task<result<void>> send_large_reply(served_call& call, const message& reply);
  task<void> fail(served_call& call, error failure);
  task<void> send_failure(std::uint32_t id, error failure, bool handler_started);
  void end_call() noexcept;

  [[nodiscard]] bool is_ending() const noexcept {
    return control_.current_phase() == channel_control::phase::ending;
  }
  [[nodiscard]] std::size_t open_calls() const noexcept {
    return server_.options_.max_calls - call_permits_.available();
  }

  const rpc_server& server_;
  channel& peer_;
  channel_control control_{peer_};
  channel_budget budget_{peer_};
  rpc_terms terms_;
  /// Up to this size a reply is neither counted, nor stopped, nor too large for the channel.
  std::size_t small_reply_bytes_;
  scope* tasks_ = nullptr;
  semaphore call_permits_;
  call_table calls_;
  /// A cache in front of the server's map, by a hash of the name.
  std::array<const method_entry*, 16> recent_methods_{};
  connection_states states_;
  reply_backlog backlog_{budget_};
  notice_queue notices_{peer_};
  bool draining_ = false;
  bool has_announced_drain_ = false;
  /// Some handlers that ran may have had no answer sent.
  bool has_stopped_calls_ = false;
  /// The calls that wait have used up the connection's share of the budget, as of the latest.
  bool over_share_ = false;
};

}  // namespace adverb::detail
