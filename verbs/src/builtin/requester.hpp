#pragma once

#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/verbs/work_completion.hpp>

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "connection_context.hpp"
#include "frame_writer.hpp"
#include "send_slots.hpp"

namespace adverb::detail::builtin {

/// The send queue: turns work requests into frames, and the peer's answers into completions.
class requester : pinned {
 public:
  /// `response_rights` are those that the target of a READ must have.
  requester(connection_context& context, const ibv_qp_cap& capacity,
            unsigned response_rights = IBV_ACCESS_LOCAL_WRITE);
  virtual ~requester() { context_.send_completions.disown(&queue_.freed); }

  /// Returns an `errno` value.
  virtual int post(const ibv_send_wr& request);

  /// Adds the requests that may go now.
  void fill(frame_writer& writer);
  /// As in `frame_source`.
  void on_payload_written() noexcept;
  /// The number of the next request, while it is held back only for want of a receive at the peer.
  [[nodiscard]] std::optional<std::uint32_t> starved() const noexcept { return starved_; }
  /// As in `link_progress`.
  [[nodiscard]] bool awaits_peer() noexcept;

  virtual void on_counters(link_counters counters) noexcept;
  bool on_response_header(const frame_header& header, memory_cursor& target) noexcept;
  void on_response() noexcept;
  virtual void on_nak(const frame_header& header) noexcept;

  /// Fail the connection, and with `status` the request that is next to go, is going out, or is
  /// being answered.
  void fail_next(ibv_wc_status status) noexcept { blame(added_, status); }
  void fail_sending(ibv_wc_status status) noexcept { blame(sent_, status); }
  void fail_receiving(ibv_wc_status status) noexcept { blame(next_unanswered(), status); }
  /// Completes every request that is left, in error.
  void flush() noexcept;

 protected:
  struct work {
    std::uint64_t id = 0;
    frame_header header;
    std::span<const ibv_sge> list;
    atomic_operands operands{};
    ibv_sge own_payload{};  ///< Inline data or the operands, if the length is not 0.
    opcode kind = opcode::send;
    ibv_wc_status failure = IBV_WC_WR_FLUSH_ERR;
    bool signalled = false;
    bool fenced = false;
    bool gathered = false;    ///< The writer has not copied its payload.
    bool unanswered = false;  ///< A READ or atomic whose response is still to come.
  };

  [[nodiscard]] bool is_outstanding(std::uint32_t serial) const noexcept {
    return serial - queue_.completed < queue_.posted - queue_.completed;
  }
  /// The writer is done with the next request.
  virtual void on_frame_taken() noexcept { ++sent_; }
  void complete_in_order() noexcept;
  void report(const work& done) noexcept;

  connection_context& context_;
  send_slots<work> queue_;
  std::uint32_t sent_ = 0;
  std::uint32_t acknowledged_ = 0;

 private:
  [[nodiscard]] bool lacks_receive(const work& next) const noexcept;
  [[nodiscard]] bool may_send(const work& next, frame_writer& writer);
  [[nodiscard]] std::uint32_t next_unanswered() noexcept;
  [[gnu::cold]] void blame(std::uint32_t serial, ibv_wc_status status) noexcept;

  unsigned response_rights_;
  std::uint32_t inline_limit_;
  std::uint32_t element_limit_;
  /// The writer has the requests from `sent_` up to this one.
  std::uint32_t added_ = 0;
  work* answering_ = nullptr;  ///< Whose response is coming in.
  std::uint32_t fetches_under_way_ = 0;
  std::uint32_t peer_receives_posted_ = 0;
  std::uint32_t peer_receives_used_ = 0;
  std::uint32_t peer_receives_wanted_ = 0;
  std::uint32_t peer_receives_requested_ = 0;
  std::optional<std::uint32_t> starved_;
};

}  // namespace adverb::detail::builtin
