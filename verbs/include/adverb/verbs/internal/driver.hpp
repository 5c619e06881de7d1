#pragma once

#include <adverb/runtime/clock.hpp>
#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/verbs/device.hpp>
#include <adverb/verbs/internal/device_events.hpp>

#include <infiniband/verbs.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

namespace adverb::detail {

/// What a native queue pair is attached to.
struct queue_pair_parents {
  std::shared_ptr<ibv_pd> domain;
  std::shared_ptr<ibv_cq> send_completions;
  std::shared_ptr<ibv_cq> receive_completions;
  std::shared_ptr<ibv_srq> shared_receives;  ///< Or null.
};

/// The control path of a device. The data path is the table in its `ibv_context`, so that the
/// same inline calls post and poll on every device.
///
/// Each native object keeps alive those that it depends on, so they may be dropped in any order.
class driver : pinned {
 public:
  template <class Native>
  using owned = std::shared_ptr<Native>;

  virtual ~driver() = default;

  static driver& of(const device& handle) noexcept { return *handle.driver_; }

  /// While the result lives, a removal frees none of the device's native objects.
  virtual std::shared_ptr<void> keep_open() noexcept { return nullptr; }

  virtual result<owned<ibv_pd>> create_domain() = 0;
  virtual result<owned<ibv_mr>> register_memory(const owned<ibv_pd>& domain,
                                                std::span<std::byte> memory,
                                                unsigned native_access) = 0;
  /// Requests name its bytes, from `offset` on, by `addresses`.
  virtual result<owned<ibv_mr>> register_dma_buf(const owned<ibv_pd>& /*domain*/,
                                                 int /*descriptor*/, std::uint64_t /*offset*/,
                                                 std::span<std::byte> /*addresses*/,
                                                 unsigned /*native_access*/) {
    return error{errc::unsupported};
  }
  /// Of type 2.
  virtual result<owned<ibv_mw>> create_window(const owned<ibv_pd>& domain) = 0;
  /// Binds or invalidates the window in `request.bind_mw` at once, if the device needs no send
  /// queue for that. Says whether it did.
  virtual bool try_change_window(const ibv_send_wr& /*request*/) noexcept { return false; }

  /// Its descriptor does not block.
  virtual result<owned<ibv_comp_channel>> create_channel() = 0;
  virtual result<owned<ibv_cq>> create_completion_queue(const owned<ibv_comp_channel>& channel,
                                                        std::uint32_t depth, void* identity) = 0;

  /// Each receive has one element.
  virtual result<owned<ibv_srq>> create_shared_receive_queue(const owned<ibv_pd>& domain,
                                                             std::uint32_t depth,
                                                             void* identity) = 0;
  /// For a queue pair that no connection manager makes. It is in the RESET state.
  virtual result<owned<ibv_qp>> create_queue_pair(const queue_pair_parents& /*parents*/,
                                                  ibv_qp_init_attr& /*attributes*/) {
    return error{errc::unsupported};
  }

  /// Queue pairs of one thread domain share a doorbell and take no lock. Null if there is none.
  virtual owned<ibv_td> create_thread_domain() { return nullptr; }
  /// What to make a queue pair of both in. It is `domain` itself if the device can't join them.
  virtual owned<ibv_pd> join(const owned<ibv_pd>& domain, const owned<ibv_td>& /*thread*/) {
    return domain;
  }

  /// A completion queue whose arming has fired, or null.
  virtual ibv_cq* take_completion_event(ibv_comp_channel& channel) noexcept = 0;
  /// Reads `context->async_fd`, which is negative on a device that raises no events.
  virtual std::optional<device_event> take_device_event() noexcept = 0;

  std::string name;
  device_kind kind = device_kind::builtin;
  device_capabilities capabilities;
  ibv_context* context = nullptr;
  std::uint8_t port_count = 0;
  /// Its control path goes to the kernel and the firmware, and so is kept off the reactor.
  bool is_slow = false;
  /// It copies with the CPU, through the process's own addresses.
  bool is_cpu = false;
  /// Its `ibv_post_send` needs a `sigpipe_guard`.
  bool posting_raises_sigpipe = false;
  /// How long a failed queue pair may take to give back its shared receives, if no event says so.
  duration flush_patience{};
  device_events events;
  std::atomic<bool> host_reads_events = false;
  /// Its native objects go as soon as no reactor uses the device, even those that have owners.
  std::atomic<bool> removed = false;
};

}  // namespace adverb::detail
