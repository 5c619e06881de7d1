#pragma once

#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/task.hpp>
#include <adverb/verbs/internal/queue_pair_states.hpp>

#include <memory>

namespace adverb::detail {

/// A queue pair that exists only to show that packets cross a path. Its protection domain holds no
/// memory, and neither end's program sees it.
class path_probe : pinned {
 public:
  /// These two are slow, and for any thread. The probe is destroyed off the reactor.
  static result<std::shared_ptr<path_probe>> create(const rdma_port& port,
                                                    const fabric_settings& settings) noexcept;
  result<void> connect(const queue_pair_address& peer) const;

  explicit path_probe(manual_end end) noexcept : end_(std::move(end)) {}

  [[nodiscard]] queue_pair_address address() const noexcept;
  /// Waits for the ACK of an empty WRITE, which is sent seven times within a second or two.
  /// Errors: timed_out, cancelled, device_failure.
  task<result<void>> cross();

 private:
  manual_end end_;
};

}  // namespace adverb::detail
