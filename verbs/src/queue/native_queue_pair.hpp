#pragma once

#include <adverb/runtime/internal/slow_call.hpp>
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

using optional_shared_receives = std::optional<counted_ptr<shared_receive_state>>;

/// The device's side of a connection: the `ibv_qp`, the endpoint that connects it, and its room in
/// a CQ. What becomes of them goes to the connection's status.
class native_queue_pair final : endpoint_observer, pinned {
 public:
  /// `on_destroyed` follows a successful `begin_destroying`.
  native_queue_pair(std::unique_ptr<endpoint> connection, connection_status& status,
                    callback<> on_destroyed) noexcept
      : status_(status),
        endpoint_(std::move(connection)),
        destroying_(on_destroyed, slow_call::order::first) {}

  /// Lowers `options` to what the device allows, and gives what it granted.
  result<request_rules> create(const protection_domain& domain, queue_pair_options& options,
                               const optional_shared_receives& receive_queue);
  /// The same with the slow work off the reactor. No teardown may begin meanwhile.
  task<result<request_rules>> create_off_reactor(const protection_domain& domain,
                                                 queue_pair_options& options,
                                                 const optional_shared_receives& receive_queue);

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

  /// Null once its destruction has begun.
  [[nodiscard]] endpoint* live_endpoint() const noexcept { return endpoint_.get(); }
  void on_first_message() noexcept {
    if (endpoint_) endpoint_->notice_first_message();
  }

  /// Whichever thread destroys the queue pair drops `object` before.
  void drop_first(std::shared_ptr<void> object) noexcept { dependents_ = std::move(object); }
  /// Has another thread destroy the queue pair. Says whether it is doing so.
  [[nodiscard]] bool begin_destroying() noexcept;
  /// The same with nobody waiting, for one that can reach no memory. It may do nothing.
  void dispose() noexcept;

  // The steps of a teardown, in this order.
  /// The device has let go of the buffers of all its requests when this returns.
  void destroy(const send_queue& sends) noexcept;
  void detach() noexcept;

 private:
  struct created {
    ibv_qp* handle;
    queue_pair_limits limits;
  };

  /// What `destroy` leaves for `detach` to tell the shared receive queue.
  struct departure {
    std::uint32_t native_number = 0;
    duration patience{};
  };

  void on_established() noexcept override { status_.finish_handshake(endpoint_->info); }
  void on_failure(const error& reason) noexcept override { status_.fail(reason); }

  /// Checks and lowers the options, and gives how many entries of a CQ the queue pair needs.
  result<std::uint32_t> plan(const protection_domain& domain, queue_pair_options& options,
                             const optional_shared_receives& receive_queue) const;
  [[nodiscard]] completion_engine::event_handlers event_handlers() noexcept;
  result<queue_pair_parents> find_parents(const protection_domain& domain,
                                          const optional_shared_receives& receive_queue) const;
  /// Slow, and for any thread.
  result<created> create_handle(queue_pair_parents parents, const queue_pair_options& options);
  result<request_rules> adopt(const result<created>& made, const protection_domain& domain,
                              const optional_shared_receives& receive_queue);
  [[nodiscard]] error with_context(const error& failure) const;
  [[nodiscard]] bool leave_reactor() noexcept;
  bool await_halt(const send_queue& sends) const noexcept;

  connection_status& status_;
  std::unique_ptr<completion_engine::attachment> attachment_;
  optional_shared_receives shared_receives_;
  std::unique_ptr<endpoint> endpoint_;
  ibv_qp* handle_ = nullptr;
  std::uint32_t number_ = 0;
  std::optional<departure> leaving_;
  /// In place of `endpoint_`, while another thread destroys it.
  std::unique_ptr<endpoint> dying_;
  std::shared_ptr<void> dependents_;
  slow_call destroying_;
};

}  // namespace adverb::detail
