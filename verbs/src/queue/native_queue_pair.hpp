#pragma once

#include <adverb/runtime/result.hpp>
#include <adverb/verbs/detail/layout.hpp>
#include <adverb/verbs/internal/endpoint.hpp>
#include <adverb/verbs/internal/queue_pair_setup.hpp>
#include <adverb/verbs/protection_domain.hpp>

#include <infiniband/verbs.h>

#include <memory>
#include <optional>
#include <span>

#include "completion/completion_engine.hpp"
#include "connection_status.hpp"
#include "shared_receive_state.hpp"
#include "work_queue.hpp"

namespace adverb::detail {

/// The device's side of a connection: the `ibv_qp`, the endpoint that connects it, and its room in
/// a CQ. What becomes of them goes to the connection's status.
class native_queue_pair final : endpoint_observer, pinned {
 public:
  native_queue_pair(std::unique_ptr<endpoint> connection, connection_status& status) noexcept
      : status_(status), endpoint_(std::move(connection)) {}

  /// Lowers `options` to what the device allows, and gives what it granted.
  result<request_rules> create(
      const protection_domain& domain, queue_pair_options& options,
      const std::optional<counted_ptr<shared_receive_state>>& receive_queue);

  result<void> establish(const queue_pair_options& options,
                         std::span<const std::byte> private_data) {
    return endpoint_->establish(options, private_data);
  }

  /// Null unless it exists.
  [[nodiscard]] ibv_qp* handle() const noexcept { return handle_; }
  /// As `queue_pair::number`.
  [[nodiscard]] std::uint32_t number() const noexcept { return number_; }
  [[nodiscard]] completion_queue& completions() const noexcept { return attachment_->queue(); }

  [[nodiscard]] link_progress progress() const noexcept {
    return endpoint_ ? endpoint_->progress() : link_progress{};
  }

  void refuse_if_short(const error& failure) noexcept {
    if (endpoint_) endpoint_->refuse_if_short(failure);
  }

  [[nodiscard]] byte_link* link() const noexcept { return endpoint_ ? endpoint_->link() : nullptr; }

  /// Delivers the CQEs that are there, the other connections' too.
  void drain() const noexcept {
    if (attachment_) completions().drain();
  }

  // The steps of a teardown, in this order.
  /// The device has let go of the buffers of all its requests when this returns.
  void destroy(const send_queue& sends) noexcept;
  void detach() noexcept;

 private:
  /// What `destroy` leaves for `detach` to tell the shared receive queue.
  struct departure {
    std::uint32_t native_number = 0;
    duration patience{};
  };

  void on_established() noexcept override { status_.finish_handshake(endpoint_->info); }
  void on_failure(const error& reason) noexcept override { status_.fail(reason); }
  void on_first_message() noexcept { endpoint_->notice_first_message(); }

  result<queue_pair_limits> create_handle(const driver::owned<ibv_pd>& domain,
                                          const queue_pair_options& options);
  bool await_halt(const send_queue& sends) const noexcept;

  connection_status& status_;
  std::unique_ptr<completion_engine::attachment> attachment_;
  std::optional<counted_ptr<shared_receive_state>> shared_receives_;
  std::unique_ptr<endpoint> endpoint_;
  ibv_qp* handle_ = nullptr;
  std::uint32_t number_ = 0;
  std::optional<departure> leaving_;
};

}  // namespace adverb::detail
