#pragma once

#include <adverb/runtime/result.hpp>
#include <adverb/verbs/internal/driver.hpp>
#include <adverb/verbs/internal/fabric_settings.hpp>
#include <adverb/verbs/queue_pair_address.hpp>
#include <adverb/verbs/queue_pair_options.hpp>
#include <adverb/verbs/rdma_port.hpp>

#include <infiniband/verbs.h>

#include <cstdint>

// Takes a queue pair through INIT, RTR and RTS, with no connection manager. Each step is slow.

namespace adverb::detail {

/// The RNR timer for a queue pair whose peer retries for ever. rdma_cm's would have a message wait
/// 655 ms for a receive that is a microsecond late.
inline constexpr std::uint8_t rnr_timer_of_640_microseconds = 12;

/// The value of `ibv_qp_attr::timeout` that waits at least this long.
[[nodiscard]] std::uint8_t ack_timeout_exponent(duration timeout) noexcept;

/// One end of a connection that is made by hand.
class manual_end {
 public:
  manual_end(rdma_port port, const fabric_settings& settings) noexcept;

  /// Leaves it in INIT, where it takes receives.
  result<ibv_qp*> create(const queue_pair_parents& parents, ibv_qp_init_attr& attributes);
  /// These two need `create` before. The options must be within the device's limits.
  [[nodiscard]] queue_pair_address address(const queue_pair_options& options) const noexcept;
  result<void> connect(const queue_pair_options& options, const queue_pair_address& peer) const;

  [[nodiscard]] const rdma_port& port() const noexcept { return port_; }
  /// Null before `create`.
  [[nodiscard]] ibv_qp* native() const noexcept { return pair_.get(); }
  void destroy() noexcept { pair_.reset(); }

 private:
  [[nodiscard]] ibv_ah_attr path_to(const queue_pair_address& peer) const noexcept;

  rdma_port port_;
  std::uint8_t traffic_class_;
  std::uint8_t service_level_;
  std::uint32_t number_ = 0;
  std::uint32_t psn_ = 0;
  driver::owned<ibv_qp> pair_;
};

}  // namespace adverb::detail
