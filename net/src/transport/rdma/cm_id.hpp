#pragma once

#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/internal/fork.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/runtime/socket_address.hpp>
#include <adverb/verbs/internal/endpoint.hpp>

#include <rdma/rdma_cma.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

namespace adverb::detail {

/// An rdma_cm event, copied and acknowledged: until then, its id could not be destroyed or moved.
struct cm_event {
  rdma_cm_event_type type;
  int status;  ///< A reason for a rejection, or else a negative `errno` value.
  rdma_cm_id* id;
  /// As seen from this end.
  std::uint8_t outgoing_reads;
  std::uint8_t incoming_reads;
  /// librdmacm itself failed as it acted on the event, and nothing is known of the peer.
  bool is_local_failure = false;
  std::uint8_t private_size = 0;
  std::array<std::byte, 255> private_bytes{};

  [[nodiscard]] std::span<const std::byte> private_data() const noexcept {
    return std::span{private_bytes}.first(private_size);
  }
};

/// An rdma_cm id with an event channel to itself, so that it can go to any thread.
class cm_id : pinned {
 public:
  static result<std::shared_ptr<cm_id>> create();
  /// Takes over the new id of a connection request. On failure it remains the caller's.
  static result<std::shared_ptr<cm_id>> adopt(rdma_cm_id* request) noexcept;

  /// An accepted id holds its listener's port until it is destroyed, perhaps by another thread.
  void note_accepted_is_going() noexcept;
  [[nodiscard]] static bool any_accepted_is_going() noexcept;

  cm_id() noexcept;
  ~cm_id();

  result<ibv_qp*> create_queue_pair(const queue_pair_parents& parents,
                                    ibv_qp_init_attr& attributes);
  void destroy_queue_pair() noexcept;
  result<void> set_option(int name, std::uint8_t value) const;
  /// Leaves the reason for a failure in `errno`.
  [[nodiscard]] bool bind(const socket_address& local) const noexcept;
  [[nodiscard]] bool has_event() const noexcept;
  /// Does not wait for one, but is slow if librdmacm acts on it.
  std::optional<cm_event> take_event() noexcept;

  /// Whether the peer has taken its request back. On InfiniBand and RoCE no event says so.
  [[nodiscard]] bool withdrawn() const noexcept;
  /// In a child of `fork`, the id and its queue pair are the parent's, and are never destroyed.
  [[nodiscard]] bool is_inherited() const noexcept { return process_.is_inherited(); }
  [[nodiscard]] rdma_cm_id* native() const noexcept { return id_; }
  [[nodiscard]] int fd() const noexcept { return channel_->fd; }
  [[nodiscard]] socket_address local_address() const noexcept;
  [[nodiscard]] socket_address peer_address() const noexcept;

 private:
  /// With a channel, and still without an id.
  static result<std::shared_ptr<cm_id>> open();
  void leave_to_parent() noexcept;

  rdma_event_channel* channel_ = nullptr;
  rdma_cm_id* id_ = nullptr;
  queue_pair_parents parents_;
  bool device_is_going_ = false;
  bool is_counted_as_going_ = false;
  process_stamp process_;
  fork_hook on_fork_{callback<>::to<&cm_id::leave_to_parent>(this)};
};

}  // namespace adverb::detail
