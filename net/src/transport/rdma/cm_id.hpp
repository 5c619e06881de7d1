#pragma once

#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/runtime/socket_address.hpp>
#include <adverb/verbs/internal/endpoint.hpp>

#include <rdma/rdma_cma.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

namespace adverb::detail {

/// An rdma_cm event, copied and acknowledged: until then, its id could not be destroyed or moved.
struct cm_event {
  rdma_cm_event_type type;
  int status;
  rdma_cm_id* id;
  /// As seen from this end.
  std::uint8_t outgoing_reads;
  std::uint8_t incoming_reads;
  std::vector<std::byte> private_data;
};

/// An rdma_cm id with an event channel to itself, so that it can go to any thread.
class cm_id : pinned {
 public:
  static result<std::shared_ptr<cm_id>> create();
  /// Takes over the new id of a connection request. On failure it remains the caller's.
  static result<std::shared_ptr<cm_id>> adopt(rdma_cm_id* request);

  cm_id(rdma_event_channel* channel, rdma_cm_id* id) noexcept : channel_(channel), id_(id) {}
  ~cm_id();

  result<ibv_qp*> create_queue_pair(const queue_pair_parents& parents,
                                    ibv_qp_init_attr& attributes);
  void destroy_queue_pair() noexcept;
  result<void> set_option(int name, std::uint8_t value) const;
  /// Does not block.
  std::optional<cm_event> take_event();

  /// Whether the peer has taken its request back. On InfiniBand and RoCE no event says so.
  [[nodiscard]] bool withdrawn() const noexcept;
  [[nodiscard]] rdma_cm_id* native() const noexcept { return id_; }
  [[nodiscard]] int fd() const noexcept { return channel_->fd; }
  [[nodiscard]] socket_address local_address() const noexcept;
  [[nodiscard]] socket_address peer_address() const noexcept;

 private:
  rdma_event_channel* channel_;
  rdma_cm_id* id_;
  queue_pair_parents parents_;
  bool device_is_going_ = false;
};

}  // namespace adverb::detail
