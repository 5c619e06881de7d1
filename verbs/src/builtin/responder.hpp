#pragma once

#include <adverb/runtime/detail/pinned.hpp>

#include <infiniband/verbs.h>

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "connection_context.hpp"
#include "frame_writer.hpp"
#include "receive_slots.hpp"

namespace adverb::detail::builtin {

/// The receive queue, and the serving of the peer's requests, which no coroutine takes part in.
class responder : pinned {
 public:
  responder(connection_context& context, const ibv_qp_cap& capacity, callback<> on_receive_posted);
  ~responder();

  /// Returns an `errno` value.
  int post(const ibv_recv_wr& request) noexcept;

  /// The peer holds messages back until this many receives have ever been posted.
  void on_receives_requested(std::uint32_t receives) noexcept;
  /// Takes receives for those messages from the shared queue, as far as it has any.
  void claim_wanted() noexcept;

  /// Checks a request, and says where its payload goes.
  bool on_request_header(const frame_header& header, memory_cursor& payload) noexcept;
  /// Carries it out, now that its payload is in.
  void on_request(const frame_header& header) noexcept;
  /// Refuses the request that is coming in, since its memory is not registered, or no longer.
  [[gnu::cold]] void refuse_access(const frame_header& header) noexcept;

  /// Adds the responses, and after those the NAK, if there is one.
  void fill(frame_writer& writer);
  /// As in `frame_source`.
  void on_payload_written() noexcept;

  /// Whether the peer needs our counters, even if no other frame will carry them.
  [[nodiscard]] bool owes_counters() const noexcept;
  [[nodiscard]] link_counters counters() const noexcept {
    return {requests_done_, receives_.posted};
  }
  void on_counters_told() noexcept { told_ = counters(); }

  /// Completes every receive that is left, in error.
  void flush() noexcept;

 private:
  struct receive {
    std::uint64_t id = 0;
    std::span<const ibv_sge> list;
    ibv_wc_status failure = IBV_WC_WR_FLUSH_ERR;
  };

  struct response {
    frame_header header;
    ibv_sge source{};
    std::uint32_t request_number = 0;
  };

  response& response_at(std::uint32_t serial) noexcept {
    return responses_[serial & response_mask_];
  }
  bool place_message(const frame_header& header, memory_cursor& payload) noexcept;
  bool open_target(const frame_header& header, memory_cursor& payload, unsigned rights) noexcept;
  [[gnu::cold]] bool make_room_for_responses() noexcept;
  bool has_receive() noexcept;
  bool claim_one() noexcept;
  void complete_receive(const frame_header& header) noexcept;
  [[gnu::noinline]] void run_atomic(const frame_header& header) noexcept;
  void queue_response(frame_kind kind, std::uint32_t length, std::uint64_t old_value) noexcept;
  [[gnu::cold, gnu::noinline]] void refuse(nak_reason reason, errc code,
                                           const char* cause) noexcept;

  connection_context& context_;
  receive_slots<receive> receives_;
  soft_shared_queue::claim claim_;
  std::uint32_t receives_wished_ = 0;
  std::vector<response> responses_;
  /// Serial numbers. The writer has those up to `responses_added_`, and is done with those up to
  /// `responses_written_`.
  std::uint32_t responses_written_ = 0;
  std::uint32_t responses_added_ = 0;
  std::uint32_t responses_queued_ = 0;
  std::uint32_t response_mask_ = 0;
  std::optional<frame_header> nak_;
  ibv_sge target_{};  ///< The memory that the request now coming in names.
  atomic_operands operands_{};
  ibv_sge operands_element_ = element_for(operands_);
  std::uint32_t requests_done_ = 0;
  link_counters told_;
};

}  // namespace adverb::detail::builtin
