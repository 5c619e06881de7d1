#pragma once

#include <adverb/runtime/internal/shutdown_hook.hpp>
#include <adverb/verbs/protection_domain.hpp>
#include <adverb/verbs/shared_receive_queue.hpp>

#include <memory>
#include <optional>
#include <vector>

#include "completion/completion_engine.hpp"
#include "shared_queue_members.hpp"

namespace adverb::detail {

/// Keeps a pool's free buffers posted, and the filled ones until they are asked for. The serial
/// number in a `wr_id` is a slot's index, since connections fill buffers in no common order.
class shared_receive_state final : public counted, completion_sink {
 public:
  static counted_ptr<shared_receive_state> of(const shared_receive_queue& handle) noexcept {
    return handle.state_.share();
  }

  shared_receive_state(protection_domain domain, device on, buffer_pool buffers);
  ~shared_receive_state() override { close(); }
  void on_handle_gone() noexcept override { close(); }

  result<void> open();

  /// Says whether `receive` has its outcome already.
  bool start(shared_receive_queue::recv_operation& receive) noexcept;

  /// Whether a connection in this domain, on this device, may join.
  result<void> check_member(const protection_domain& domain, const device& on) const;
  [[nodiscard]] shared_queue_members& members() noexcept { return members_; }
  void drain() noexcept { completions_->queue().drain(); }
  /// False once it has begun to close, when a buffer that a member keeps no longer matters.
  [[nodiscard]] bool wants_buffers_back() const noexcept { return !closing_; }

  [[nodiscard]] const protection_domain& domain() const noexcept { return domain_; }
  [[nodiscard]] const driver::owned<ibv_srq>& native() const noexcept { return native_; }
  [[nodiscard]] const driver::owned<ibv_cq>& queue() const noexcept {
    return completions_->queue().native();
  }

 private:
  struct slot : list_node {
    std::optional<pooled_buffer> buffer;
    ibv_sge element{};
    ibv_recv_wr native{};
    completion_fields received{};
    std::uint64_t queue_pair_id = 0;
  };

  std::size_t on_completions(std::span<const ibv_wc> cqes) noexcept override;
  void on_completion(const ibv_wc& completion) noexcept;
  void on_failure(const error& reason) noexcept;

  void refill() noexcept;
  void on_buffer_returned() noexcept { refill_.request(); }
  shared_receive take(slot& full) noexcept;
  void close() noexcept;

  protection_domain domain_;
  device device_;
  buffer_pool buffers_;
  std::vector<slot> slots_;
  intrusive_list<slot> empty_;
  intrusive_list<slot> filled_;
  wait_list<shared_receive_queue::recv_operation> waiters_;
  shared_queue_members members_{callback<>::to<&shared_receive_state::drain>(this)};
  std::unique_ptr<completion_engine::attachment> completions_;
  std::optional<completion_queue::route> route_;
  driver::owned<ibv_srq> native_;
  std::optional<error> failure_;
  bool closing_ = false;

  deferred refill_{callback<>::to<&shared_receive_state::refill>(this), deferred::order::first};
  deferred close_soon_{callback<>::to<&shared_receive_state::close>(this)};
  shutdown_hook on_shutdown_{callback<>::to<&shared_receive_state::close>(this)};
};

}  // namespace adverb::detail
