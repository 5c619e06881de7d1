#pragma once

#include "reply_backlog.hpp"
#include "rpc_wire.hpp"
#include "served_stream.hpp"

#include <adverb/net/rpc_server.hpp>
#include <adverb/runtime/detail/stop_boundary.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace adverb::detail {

/// One of a connection's places for an open call.
struct call_slot {
  served_call* call = nullptr;
  /// The id of a cancel that matched no open call, until the slot's next call. Either it was late,
  /// or it overtook a large request.
  std::optional<std::uint32_t> unmatched_cancel;
};

/// A call at the server. It lives in the frame of the task that answers it, and is found through
/// its slot.
struct served_call : pinned {
  using method_entry = rpc_server::method_map::value_type;

  served_call(rpc_session& owner, std::vector<call_slot>& all, const call_header& asked,
              promise_base& task)
      : session(owner), slots(all), header(asked), stop(std::in_place, task, duration::zero()) {
    call_slot& own = own_slot();
    own.call = this;
    overtaken_by_cancel = own.unmatched_cancel == header.id;
    own.unmatched_cancel.reset();
  }
  ~served_call() {
    if (own_slot().call == this) own_slot().call = nullptr;
  }

  [[nodiscard]] call_slot& own_slot() const noexcept { return slots[header.id % max_call_slots]; }

  rpc_session& session;
  std::vector<call_slot>& slots;
  const call_header& header;
  /// What a cancel and the deadline stop. It goes before a send that must not be stopped.
  std::optional<stop_boundary> stop;
  const method_entry* method = nullptr;
  std::size_t request_bytes = 0;
  /// Only a call that is large, or may be, has this.
  std::optional<reply_backlog::entry> counted;
  /// Ending it may use `stop`, so it goes first.
  std::optional<handle<served_stream>> stream;
  bool handler_started = false;
  /// The client may have the answer, and reuse the slot, before the send returns.
  bool answered = false;
  bool overtaken_by_cancel = false;
};

}  // namespace adverb::detail
