#pragma once

#include <adverb/net/channel_callbacks.hpp>
#include <adverb/net/channel_control.hpp>
#include <adverb/net/rpc_client.hpp>
#include <adverb/runtime/detail/waiter.hpp>
#include <adverb/runtime/semaphore.hpp>

#include <memory>
#include <optional>
#include <vector>

#include "notice_queue.hpp"
#include "rpc_wire.hpp"

namespace adverb::detail {

/// What a call has exposed to the server.
struct call_grants {
  std::vector<grant> grants;
  std::vector<std::byte> wire;
};

/// A call's state, in the frame of its caller. Awaiting it ends with the outcome or a stop request.
class open_call final : public waiter {
 public:
  [[nodiscard]] bool await_ready() const noexcept { return outcome.has_value(); }

  template <class Promise>
  bool await_suspend(std::coroutine_handle<Promise> coroutine) noexcept {
    stop_state& stop = stop_state_of(coroutine);
    stopped_ = stop.requested();
    waiting_ = !stopped_;
    return waiting_ && suspend(coroutine, stop, {}, scheduler::running());
  }

  void await_resume() const noexcept {}

  /// Whether a stop request ended the wait. The outcome may still come after that.
  [[nodiscard]] bool stopped() const noexcept { return stopped_; }

  void end_wait() noexcept {
    if (std::exchange(waiting_, false)) wake();
  }

  std::uint32_t id = 0;
  std::optional<result<message>> outcome;
  std::unique_ptr<call_grants> lent;  ///< Null for a call without grants.

 private:
  void on_stop() noexcept override {
    stopped_ = true;
    end_wait();
  }
  void report(const wait_report& above) const override { report_as({"call"}, above); }

  bool waiting_ = false;
  bool stopped_ = false;
};

/// Only the caller's own stop request is a cancellation to it.
inline error as_callers_error(const error& answer) noexcept {
  return answer == errc::cancelled ? answer.with_code(errc::remote_failure) : answer;
}

/// Matches replies to the calls that are open. Like the channel below it, it runs on callbacks,
/// so that a call in clean-up code works when all other tasks have been stopped.
///
/// A call keeps its slot until its reply comes, even if the caller has gone. So the server never
/// has more than its limit, and can always keep reading.
class rpc_client_state final : public counted {
 public:
  rpc_client_state(channel connection, rpc_terms terms);
  void on_handle_gone() noexcept override;
  /// The handle's end then leaves the open calls alone.
  void outlive_handle() noexcept { outlives_handle_ = true; }

  [[nodiscard]] channel& connection() noexcept { return connection_; }
  [[nodiscard]] channel_control& control() noexcept { return control_; }
  [[nodiscard]] const activity& calling() const noexcept { return calling_; }
  [[nodiscard]] bool has(rpc_feature feature) const noexcept { return terms_.has(feature); }
  /// Why no new call can be made.
  [[nodiscard]] const std::optional<error>& refusal() const noexcept { return refusal_; }

  /// The calls and streams that the server has yet to answer, those that timed out included.
  [[nodiscard]] std::size_t open_calls() const noexcept {
    return terms_.max_calls - call_permits_.available();
  }

  /// These take a permit for a call.
  [[nodiscard]] bool try_admit() noexcept { return !refusal_ && call_permits_.try_acquire(); }
  task<result<void>> admit();
  /// Turns the permit into a slot, and gives the call's id.
  std::uint32_t open_slot(open_call* caller = nullptr);
  /// Passes a slot's messages and its answer to the stream.
  void attach(stream_state& stream) noexcept;

  /// The server never heard of it.
  void retract(std::uint32_t id) noexcept;
  /// Asks the server to stop it. Its reply still comes.
  void cancel(std::uint32_t id) noexcept;
  /// The caller is leaving, and the reply will be dropped.
  void abandon(std::uint32_t id) noexcept { slots_[id % max_call_slots].caller = nullptr; }
  /// Both of those, for a stream.
  void abort_stream(std::uint32_t id, const error& reason) noexcept;

 private:
  static constexpr std::uint32_t no_slot = max_call_slots;

  struct slot {
    std::uint32_t id;
    std::uint32_t next_free = no_slot;
    bool taken = false;
    open_call* caller = nullptr;
    stream_state* stream = nullptr;
  };

  void receive_replies() noexcept;
  void on_received() noexcept;
  void add_slot();
  void take_reply() noexcept;
  /// Null unless the header names an open call.
  slot* slot_named_by(const std::optional<short_header>& header) noexcept;
  /// Takes any message but a reply. Without `content` the heap had room only for its header.
  void take_other(std::optional<short_header> header, result<message> content) noexcept;
  void on_stopping(const short_header& header) noexcept;
  void on_receive_failed(const error& reason) noexcept;
  void finish(slot& ended, result<message>&& outcome) noexcept;
  void finish_without_caller(slot& ended, const result<message>& outcome) noexcept;
  void finish_all(const error& reason) noexcept;
  void fail(const error& reason) noexcept;

  channel connection_;
  channel_control control_{connection_};
  rpc_terms terms_;
  activity calling_{"call", &connection_.peer_address()};
  semaphore call_permits_{terms_.max_calls};
  std::vector<slot> slots_;
  std::uint32_t first_free_ = no_slot;
  std::optional<error> refusal_;
  bool has_failed_ = false;
  bool outlives_handle_ = false;

  callback_receive reply_{connection_, callback<>::to<&rpc_client_state::on_received>(this)};
  notice_queue notices_{connection_};
};

}  // namespace adverb::detail
