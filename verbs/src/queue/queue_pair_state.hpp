#pragma once

#include <adverb/runtime/detail/intrusive_list.hpp>
#include <adverb/runtime/detail/scheduler.hpp>
#include <adverb/runtime/detail/timer.hpp>
#include <adverb/runtime/event.hpp>
#include <adverb/runtime/internal/never_destroyed.hpp>
#include <adverb/runtime/internal/shutdown_hook.hpp>
#include <adverb/runtime/task.hpp>
#include <adverb/verbs/detail/layout.hpp>
#include <adverb/verbs/detail/region_keys.hpp>
#include <adverb/verbs/internal/endpoint.hpp>
#include <adverb/verbs/protection_domain.hpp>
#include <adverb/verbs/queue_pair_options.hpp>
#include <adverb/verbs/transfer.hpp>

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include <adverb/verbs/detail/send_queue.hpp>
#include "completion/completion_engine.hpp"
#include "receive_queue.hpp"
#include "shared_receive_state.hpp"

namespace adverb::detail {

/// A bulk transfer that is running. It names memory that no work request does yet.
struct running_transfer : list_node {
  std::span<const transfer> parts;
};

/// A connection's life: it feeds the two work queues, and decides when and how it all ends.
///
/// Teardown never waits for flush completions, which some devices never send. Destroying the native
/// queue pair is what ends the device's access, and the waiters are failed after that.
class queue_pair_state final : public send_port,
                               public list_node,
                               completion_sink,
                               endpoint_observer {
 public:
  queue_pair_state(std::unique_ptr<endpoint> connection, protection_domain domain,
                   const queue_pair_options& options);
  ~queue_pair_state() override;
  void on_handle_gone() noexcept override { end(errc::closed); }

  /// Creates the native queue pair.
  result<void> open(const std::optional<counted_ptr<shared_receive_state>>& receive_queue);
  static task<result<void>> establish(counted_ptr<queue_pair_state> self,
                                      std::vector<std::byte> private_data);
  static task<result<void>> wait_closed(counted_ptr<queue_pair_state> self);

  bool submit(request<send_entry>& work, refusal why_not) noexcept;
  bool submit(request<receive_entry>& work, refusal why_not) noexcept;
  void stop(request<send_entry>& work) noexcept;
  void stop(request<receive_entry>& work) noexcept;

  void ring_doorbells() noexcept;
  void enrol(running_transfer& bulk) noexcept { transfers_.push_back(bulk); }
  void call_when_ended(callback<> action) noexcept { on_ended_ = action; }

  /// Notes the reason, and has the teardown follow from a safe place.
  void on_failure(const error& reason) noexcept override;
  [[gnu::cold, gnu::noinline]] void on_failed_completion(const completion_record& failed) noexcept;
  /// Tears the connection down now. Not to be called while completions are being delivered.
  void end(const error& reason) noexcept;
  /// This thread's connections that have not ended.
  static intrusive_list<queue_pair_state>& open_connections() noexcept;
  /// Ends this thread's connections that have a request in flight on the region.
  static void end_users_of(const region_keys& region) noexcept;

  /// `failure`, as that of an operation on this connection.
  error with_context(const error& failure, literal operation) const;
  result<void> status() const;
  /// Why an operation that did no wrong fails, now that the connection is ending.
  error loss() const;

  [[nodiscard]] connection_counters counters() const noexcept;
  void count_credit_stall() noexcept { ++counted_.credit_stalls; }

  [[nodiscard]] const connection_info& info() const noexcept { return info_; }
  [[nodiscard]] const protection_domain& domain() const noexcept { return domain_; }
  [[nodiscard]] const queue_pair_options& options() const noexcept { return options_; }
  [[nodiscard]] const request_rules& rules() const noexcept { return rules_; }
  [[nodiscard]] std::uint32_t number() const noexcept { return number_; }
  [[nodiscard]] ibv_qp* native() const noexcept { return native_; }

 private:
  void on_completion(const ibv_wc& completion) noexcept override;
  void on_first_message() noexcept override;
  void on_established() noexcept override;

  result<void> create_native();
  void post_sends() noexcept;
  void post_receives() noexcept;
  [[gnu::cold]] void on_refused_post(int status) noexcept;
  void review() noexcept;
  void leave_shared_receives() noexcept;
  void check_grace() noexcept;
  void on_reactor_shutdown() noexcept;

  template <class Entry>
  [[gnu::cold, gnu::noinline]] bool refuse(request<Entry>& work, refusal why_not);
  template <class Queue, class Entry>
  bool withdraw(Queue& queue, request<Entry>& work) noexcept;
  template <class Entry>
  error explain_end(const request<Entry>& work, Entry& entry) const;
  [[nodiscard]] bool uses(const region_keys& region) noexcept;

  receive_queue receives_;
  ibv_qp* native_ = nullptr;
  /// Rings before any send doorbell of the reactor: a message, on this connection or another, may
  /// make the peer send at once.
  deferred receive_doorbell_{callback<>::to<&queue_pair_state::post_receives>(this)};

  connection_info info_;
  protection_domain domain_;
  queue_pair_options options_;
  request_rules rules_;
  std::unique_ptr<completion_engine::attachment> completions_;
  std::optional<counted_ptr<shared_receive_state>> shared_receives_;
  std::unique_ptr<endpoint> endpoint_;
  std::uint32_t number_ = 0;
  intrusive_list<running_transfer> transfers_;

  /// A flush says only that something went wrong, so it leaves this empty for the real reason.
  std::optional<error> reason_;
  connection_counters counted_;
  bool was_connected_ = false;
  event settled_;  ///< Connected, or ended.
  event ended_;
  std::optional<callback<>> on_ended_;
  time_point last_progress_;
  timer grace_timer_{callback<>::to<&queue_pair_state::check_grace>(this)};
  deferred review_{callback<>::to<&queue_pair_state::review>(this)};
  shutdown_hook on_shutdown_{callback<>::to<&queue_pair_state::on_reactor_shutdown>(this)};
};

}  // namespace adverb::detail
