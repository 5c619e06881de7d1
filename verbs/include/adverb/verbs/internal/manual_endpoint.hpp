#pragma once

#include <adverb/runtime/internal/slow_call.hpp>
#include <adverb/verbs/internal/endpoint.hpp>
#include <adverb/verbs/internal/queue_pair_states.hpp>
#include <adverb/verbs/internal/removal_watch.hpp>

namespace adverb::detail {

/// What the endpoints that need no rdma_cm share. They differ in how they learn the peer's address.
class manual_endpoint : public endpoint {
 public:
  result<ibv_qp*> create_queue_pair(const queue_pair_parents& parents, ibv_qp_init_attr& attributes,
                                    endpoint_observer& observer) final;
  duration give_back_receives() noexcept override;
  bool leave_reactor() noexcept override;

 protected:
  manual_endpoint(connection_info known, manual_end end) noexcept
      : endpoint(std::move(known)), end_(std::move(end)) {}

  [[nodiscard]] const manual_end& own_end() const noexcept { return end_; }
  [[nodiscard]] endpoint_observer& observer() const noexcept { return *observer_; }
  /// Moves the queue pair to RTS, off the reactor. `options` must stay in place meanwhile.
  void connect(const queue_pair_options& options, const queue_pair_address& peer);
  /// For a destructor that must end the device's access before anything else goes.
  void destroy_queue_pair() noexcept;

 private:
  virtual void on_connected(const result<void>& outcome) noexcept = 0;
  void on_modified() noexcept { on_connected(outcome_); }

  manual_end end_;
  endpoint_observer* observer_ = nullptr;
  result<void> outcome_;
  counted_ptr<removal_watch> removals_;
  slow_call modifying_{callback<>::to<&manual_endpoint::on_modified>(this)};
};

}  // namespace adverb::detail
