#pragma once

#include <adverb/net/rpc_client.hpp>
#include <adverb/runtime/detail/waiter.hpp>
#include <adverb/runtime/semaphore.hpp>

#include <array>
#include <list>
#include <memory>
#include <optional>
#include <vector>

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

/// Matches replies to the calls that are open. Like the channel below it, it runs on callbacks,
/// so that a call in clean-up code works when all other tasks have been stopped.
///
/// A call keeps its slot until its reply comes, even if the caller has gone. So the server never
/// has more than its limit, and can always keep reading.
class rpc_client_state final : public counted {
 public:
  rpc_client_state(channel connection, std::uint32_t max_calls);
  void on_handle_gone() noexcept override;

  [[nodiscard]] channel& connection() noexcept { return connection_; }
  [[nodiscard]] const activity& calling() const noexcept { return calling_; }
  [[nodiscard]] semaphore& call_permits() noexcept { return call_permits_; }
  [[nodiscard]] const std::optional<error>& failure() const noexcept { return failure_; }

  /// Takes the permit that the caller has acquired, and sets the call's id.
  void open(open_call& call);
  /// The server never heard of it.
  void retract(std::uint32_t id) noexcept;
  /// Asks the server to stop it. Its reply still comes.
  void cancel(std::uint32_t id) noexcept;
  /// The caller is leaving, and the reply will be dropped.
  void abandon(std::uint32_t id) noexcept { slots_[id % max_call_slots].caller = nullptr; }

 private:
  static constexpr std::uint32_t no_slot = max_call_slots;

  struct slot {
    std::uint32_t id;
    std::uint32_t next_free = no_slot;
    bool taken = false;
    open_call* caller = nullptr;
  };

  /// A cancel that the channel has yet to take. It may outlive its call.
  struct cancel_message : detail::pinned {
    cancel_message(rpc_client_state& client, std::uint32_t id) noexcept;
    void forget() noexcept { owner.cancels_.erase(place); }

    rpc_client_state& owner;
    std::list<cancel_message>::iterator place;
    std::array<std::byte, short_header::wire_size> wire;
    message_send send;
  };

  void receive_replies() noexcept;
  void on_received() noexcept;
  void add_slot();
  void take_reply() noexcept;
  /// Null if the server broke the rules, which ends the connection.
  slot* slot_answered_by(const std::optional<short_header>& header) noexcept;
  void on_receive_failed(const error& reason) noexcept;
  void finish(slot& ended, result<message>&& outcome) noexcept;
  void fail(const error& reason) noexcept;

  channel connection_;
  activity calling_{"call", &connection_.peer_address()};
  semaphore call_permits_;
  std::vector<slot> slots_;
  std::uint32_t first_free_ = no_slot;
  std::optional<error> failure_;

  message_receive<message> reply_ = connection_.receive();
  std::list<cancel_message> cancels_;
};

}  // namespace adverb::detail
