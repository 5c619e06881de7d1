#pragma once

#include <adverb/runtime/internal/shutdown_hook.hpp>
#include <adverb/verbs/protection_domain.hpp>
#include <adverb/verbs/shared_receive_queue.hpp>

#include <memory>
#include <optional>
#include <vector>

#include "completion/completion_engine.hpp"

namespace adverb::detail {

class queue_pair_state;

/// Keeps a pool's free buffers posted, and the filled ones until they are asked for. The lower half
/// of a `wr_id` is a slot's index, since connections fill buffers in no common order.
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
  void add(queue_pair_state& member) { members_.push_back(&member); }
  void remove(queue_pair_state& member) noexcept { std::erase(members_, &member); }
  void drain() const noexcept { completions_->drain(); }

  [[nodiscard]] const protection_domain& domain() const noexcept { return domain_; }
  [[nodiscard]] const driver::owned<ibv_srq>& native() const noexcept { return native_; }
  [[nodiscard]] const driver::owned<ibv_cq>& queue() const noexcept {
    return completions_->queue();
  }

 private:
  struct slot : list_node {
    std::optional<pooled_buffer> buffer;
    ibv_sge element{};
    ibv_recv_wr native{};
    completion_record completion;
  };

  void on_completion(const ibv_wc& completion) noexcept override;
  void on_failure(const error& reason) noexcept override;
  void on_first_message() noexcept override {}

  void refill() noexcept;
  void on_buffer_returned() noexcept { refill_.request_first(); }
  shared_receive take(slot& full) noexcept;
  void close() noexcept;

  protection_domain domain_;
  device device_;
  buffer_pool buffers_;
  std::vector<slot> slots_;
  intrusive_list<slot> empty_;
  intrusive_list<slot> filled_;
  wait_list<shared_receive_queue::recv_operation> waiters_;
  std::vector<queue_pair_state*> members_;
  std::unique_ptr<completion_engine::attachment> completions_;
  driver::owned<ibv_srq> native_;
  std::optional<error> failure_;

  deferred refill_{callback<>::to<&shared_receive_state::refill>(this)};
  deferred close_soon_{callback<>::to<&shared_receive_state::close>(this)};
  shutdown_hook on_shutdown_{callback<>::to<&shared_receive_state::close>(this)};
};

}  // namespace adverb::detail
