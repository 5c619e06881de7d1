#pragma once

#include <adverb/net/rpc_client.hpp>
#include <adverb/runtime/event.hpp>
#include <adverb/runtime/semaphore.hpp>

#include <optional>
#include <vector>

#include "rpc_wire.hpp"

namespace adverb::detail {

/// Matches replies to the calls that are open. Like the channel below it, it runs on callbacks,
/// so that a call in clean-up code works when all other tasks have been stopped.
///
/// A call keeps its slot until its reply comes, even if the caller has gone. So the server never
/// has more than its limit, and can always keep reading.
class rpc_client_state final : public counted {
 public:
  /// Lives in the frame of its caller.
  struct open_call {
    event answered;
    std::optional<result<message>> outcome;
    std::vector<grant> grants;
  };

  rpc_client_state(channel connection, std::uint32_t max_calls);
  void on_handle_gone() noexcept override;

  static result<grant> expose(channel& server, lent_memory lent) {
    return server.expose(lent.bytes_, lent.allowed_);
  }

  [[nodiscard]] channel& connection() noexcept { return connection_; }
  [[nodiscard]] semaphore& call_permits() noexcept { return call_permits_; }
  [[nodiscard]] const std::optional<error>& failure() const noexcept { return failure_; }

  /// Takes the permit that the caller has acquired, and gives the call's id.
  std::uint32_t open(open_call& call);
  /// The server never heard of it.
  void retract(std::uint32_t id) noexcept;
  /// Asks the server to stop it. Its reply still comes.
  void cancel(std::uint32_t id);
  /// The caller is leaving, and the reply will be dropped.
  void abandon(std::uint32_t id) noexcept { slots_[id % max_call_slots].caller = nullptr; }

 private:
  struct slot {
    std::uint32_t id;
    bool taken = false;
    open_call* caller = nullptr;
  };

  void receive_replies() noexcept;
  void on_received() noexcept;
  void take_reply() noexcept;
  void finish(slot& ended, result<message> outcome) noexcept;
  void fail(const error& reason) noexcept;
  void send_cancels() noexcept;

  channel connection_;
  semaphore call_permits_;
  std::vector<slot> slots_;
  std::vector<std::uint32_t> free_slots_;
  std::optional<error> failure_;

  message_receive<message> reply_ = connection_.receive();
  std::vector<std::byte> cancels_waiting_;
  std::vector<std::byte> cancels_going_;
  std::optional<message_send> cancelling_;
};

}  // namespace adverb::detail
