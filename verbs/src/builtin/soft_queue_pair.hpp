#pragma once

#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/detail/scheduler.hpp>
#include <adverb/runtime/detail/timer.hpp>
#include <adverb/verbs/internal/byte_link.hpp>
#include <adverb/verbs/internal/endpoint.hpp>

#include <infiniband/verbs.h>

#include <cstdint>
#include <memory>
#include <optional>

#include "builtin_driver.hpp"
#include "connection_context.hpp"
#include "frame_reader.hpp"
#include "frame_writer.hpp"
#include "requester.hpp"
#include "responder.hpp"

namespace adverb::detail::builtin {

/// The built-in device's queue pair: a requester and a responder that share one link.
class soft_queue_pair final : public ibv_qp, frame_sink, frame_source, pinned {
 public:
  soft_queue_pair(builtin_driver& device, const queue_pair_parents& parents,
                  const ibv_qp_init_attr& attributes, byte_link& link, endpoint_observer& observer);
  /// Sends the acknowledgements that it owes, as hardware would have done long before.
  ~soft_queue_pair();

  /// Sends our greeting. Frames follow once the peer's is known too.
  void greet(greeting own);
  void start(greeting peer);
  void on_link_ready() noexcept;

  int post_send(ibv_send_wr* first, ibv_send_wr** refused) noexcept;
  int post_recv(ibv_recv_wr* first, ibv_recv_wr** refused) noexcept;

  [[nodiscard]] link_progress progress() const noexcept {
    return {reader_.bytes_read(), reader_.one_sided_bytes() + writer_.one_sided_bytes(),
            requester_->awaits_peer()};
  }

 private:
  enum class half : bool { requester, responder };

  bool on_header(const frame_header& header, link_counters counters,
                 memory_cursor& payload) noexcept override;
  bool on_payload(const frame_header& header) noexcept override;
  void fill(frame_writer& writer) override;
  void on_payload_written(frame_kind kind) noexcept override;

  void fill_from(half source);
  void receive() noexcept;
  /// Says whether there may be more to read.
  bool read_link() noexcept;
  void note_partial_payload() noexcept;
  void transmit() noexcept;
  result<void> write_link() noexcept;
  void on_receive_posted() noexcept;
  void watch_starvation() noexcept;
  void on_starved_too_long() noexcept;
  void act_on_fault() noexcept {
    if (context_.fault) enter_error_state();
  }
  [[gnu::cold]] void enter_error_state() noexcept;

  queue_pair_parents parents_;
  key_table& keys_;
  byte_link& link_;
  endpoint_observer& observer_;
  connection_context context_;
  std::unique_ptr<requester> requester_;
  responder responder_;
  frame_reader reader_{link_};
  frame_writer writer_;
  half last_to_fill_ = half::responder;  ///< Whose frame used up the writer's room.
  bool closing_ = false;
  bool batch_is_broken_ = false;  ///< Memory ran out in the middle of a frame.
  bool owes_sign_of_life_ = false;
  time_point next_sign_of_life_ = time_point::min();
  std::optional<std::uint32_t> timed_request_;
  timer starvation_timer_{callback<>::to<&soft_queue_pair::on_starved_too_long>(this)};
  deferred receive_more_{callback<>::to<&soft_queue_pair::receive>(this)};
  deferred transmit_soon_{callback<>::to<&soft_queue_pair::transmit>(this)};
};

}  // namespace adverb::detail::builtin
