#pragma once

#include <adverb/runtime/detail/scheduler.hpp>
#include <adverb/runtime/internal/shutdown_hook.hpp>
#include <adverb/runtime/task.hpp>
#include <adverb/verbs/detail/layout.hpp>
#include <adverb/verbs/detail/queue_pair_base.hpp>
#include <adverb/verbs/protection_domain.hpp>
#include <adverb/verbs/queue_pair.hpp>
#include <adverb/verbs/queue_pair_options.hpp>

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "completion/reactor_context.hpp"
#include "connection_status.hpp"
#include "native_queue_pair.hpp"
#include "stop_enforcer.hpp"
#include "work_queue.hpp"

namespace adverb::detail {

/// Joins the parts of a connection up, and takes them through its handshake and its teardown.
///
/// Teardown never waits for flush CQEs, which some devices never send. Destroying the native queue
/// pair is what ends the device's access, and the waiters are failed after that. After a failure
/// another thread destroys it, and `abort` or a destructor waits for that or does it at once. It
/// outlives its connection only if it can reach no memory, or shares receives and has no request
/// left to work on.
class queue_pair_state final : public queue_pair_base {
 public:
  static const counted_ptr<queue_pair_state>& of(const queue_pair& handle) noexcept {
    return handle.state_.share();
  }

  queue_pair_state(std::unique_ptr<endpoint> connection, protection_domain domain,
                   const queue_pair_options& options);
  ~queue_pair_state() override { tear_down(errc::closed); }
  void on_handle_gone() noexcept override { tear_down(errc::closed); }

  /// Creates the native queue pair.
  result<void> open(const optional_shared_receives& receive_queue);
  task<result<void>> open_off_reactor(const optional_shared_receives& receive_queue);
  static task<result<void>> establish(counted_ptr<queue_pair_state> self,
                                      std::vector<std::byte> private_data);

  bool submit(std::span<send_entry> chain, post_error why_not) noexcept override {
    return sends_.submit(chain, why_not);
  }
  bool submit(std::span<receive_entry> chain, post_error why_not) noexcept override {
    return receives_.submit(chain, why_not);
  }
  result<void> provide_scratch() override;
  void stop(std::span<send_entry> chain) noexcept override { stops_.stop(chain); }
  void stop(std::span<receive_entry> chain) noexcept override { stops_.stop(chain); }
  [[nodiscard]] error explain_failure(const failed_request& failed) const override;
  [[nodiscard]] activity describe(opcode kind) const noexcept override;

  [[nodiscard]] connection_status& status() noexcept { return status_; }
  [[nodiscard]] send_queue& sends() noexcept { return sends_; }
  [[nodiscard]] receive_queue& receives() noexcept { return receives_; }
  [[nodiscard]] ibv_qp* native() const noexcept { return native_.handle(); }
  [[nodiscard]] const protection_domain& domain() const noexcept { return domain_; }
  [[nodiscard]] const queue_pair_options& options() const noexcept { return options_; }
  /// Zeros once the connection has ended.
  [[nodiscard]] link_progress progress() const noexcept { return native_.progress(); }
  [[nodiscard]] byte_link* link() const noexcept { return native_.link(); }
  [[nodiscard]] endpoint* live_endpoint() const noexcept { return native_.live_endpoint(); }
  void refuse_if_short(const error& failure) noexcept { native_.refuse_if_short(failure); }
  void drop_first(std::shared_ptr<void> object) noexcept { native_.drop_first(std::move(object)); }
  void finish_failing() noexcept;
  void add_counters_to(connection_counters& total) const noexcept;

  /// For a protocol on top of it.
  std::optional<callback<>> on_ended;
  std::optional<callback<connection_counters&>> add_protocol_counters;

 private:
  result<void> finish_opening(const result<request_rules>& granted);
  void look_for_first_message() noexcept;
  void on_phase_change() noexcept;
  void tear_down(const error& reason) noexcept;
  void tear_down_after_failure() noexcept;
  void on_reactor_shutdown() noexcept;

  protection_domain domain_;
  queue_pair_options options_;
  connection_status status_;
  native_queue_pair native_;
  send_queue sends_{pending<send_entry>(), status_, rules_};
  receive_queue receives_{pending<receive_entry>(), status_, rules_};
  stop_enforcer stops_{status_, native_, sends_, receives_, options_.grace_period};

  reactor_context& context_ = reactor_context::current();
  open_connection listing_{
      .add_counters_to =
          callback<connection_counters&>::to<&queue_pair_state::add_counters_to>(this)};
  bool is_opening_ = false;
  timer first_message_timer_{callback<>::to<&queue_pair_state::look_for_first_message>(this)};
  deferred tear_down_soon_{callback<>::to<&queue_pair_state::tear_down_after_failure>(this)};
  shutdown_hook on_shutdown_{callback<>::to<&queue_pair_state::on_reactor_shutdown>(this)};
};

}  // namespace adverb::detail
