#pragma once

#include <adverb/runtime/detail/counted.hpp>
#include <adverb/runtime/file_descriptor.hpp>
#include <adverb/runtime/internal/fork.hpp>
#include <adverb/runtime/internal/slow_call.hpp>
#include <adverb/runtime/internal/watch.hpp>

namespace adverb::detail {

/// Hears from the kernel's uevents that an RDMA device is being removed, and lets go of it. A
/// software device waits for that, and announces its removal to nobody but rdma_cm's ids.
class removal_watch final : public counted {
 public:
  /// This reactor's, which lasts while anybody holds it. Without a descriptor it hears nothing.
  static counted_ptr<removal_watch> share();

  removal_watch();
  ~removal_watch() override;

 private:
  void on_uevents(poll_events events) noexcept;
  void release_if_due() noexcept;
  void on_reactor_shutdown() noexcept;
  void leave_to_parent() noexcept { socket_ = {}; }

  file_descriptor socket_;
  bool is_due_ = false;
  slow_call releasing_{callback<>::to<&removal_watch::release_if_due>(this)};
  watch watch_{callback<poll_events>::to<&removal_watch::on_uevents>(this)};
  shutdown_hook on_shutdown_{callback<>::to<&removal_watch::on_reactor_shutdown>(this)};
  fork_hook on_fork_{callback<>::to<&removal_watch::leave_to_parent>(this)};
};

}  // namespace adverb::detail
