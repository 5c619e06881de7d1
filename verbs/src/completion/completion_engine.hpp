#pragma once

#include <adverb/runtime/detail/counted.hpp>
#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/internal/watch.hpp>
#include <adverb/runtime/mutex.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/verbs/device.hpp>
#include <adverb/verbs/internal/driver.hpp>

#include <infiniband/verbs.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "completion_queue.hpp"
#include "reactor_context.hpp"

namespace adverb::detail {

/// One reactor's completion channel and CQs on one device, and its share of the device's
/// asynchronous events. It exists while a queue pair or a shared receive queue is attached to it.
class completion_engine final : public counted, public list_node, completion_queue::owner {
 public:
  /// Where the events of one queue pair or shared receive queue go. Neither may detach it.
  struct event_handlers {
    callback<const error&> on_failure;
    /// Data came before the connection manager saw the end of the handshake.
    std::optional<callback<>> on_first_message;
  };

  /// Room in a CQ, and a name for the device's events.
  class attachment : detail::pinned {
   public:
    attachment(counted_ptr<completion_engine> engine, completion_queue& queue,
               std::uint32_t entries, event_handlers handlers);
    ~attachment();

    [[nodiscard]] completion_queue& queue() const noexcept { return queue_; }
    [[nodiscard]] reactor_counters& counters() const noexcept { return engine_->context_.counters; }
    /// The reactor's, or null.
    [[nodiscard]] const driver::owned<ibv_td>& thread_domain() const noexcept {
      return thread_domain_;
    }
    /// For `qp_context` or `srq_context`.
    [[nodiscard]] void* identity() const noexcept { return identity_; }
    void redirect(event_handlers handlers) noexcept { handlers_ = handlers; }
    /// Whether the device has said that this failed queue pair will take no more shared receives.
    /// `on_failure` is called as that becomes true.
    [[nodiscard]] bool took_last_receive() const noexcept { return took_last_receive_; }

   private:
    friend completion_engine;

    counted_ptr<completion_engine> engine_;
    completion_queue& queue_;
    driver::owned<ibv_td> thread_domain_ = engine_->thread_domain_;
    std::uint32_t entries_;
    event_handlers handlers_;
    void* identity_ = new_identity();
    bool took_last_receive_ = false;
  };

  /// Reserves `entries` in a CQ of this thread's reactor.
  static result<std::unique_ptr<attachment>> attach(const device& on, std::uint32_t entries,
                                                    event_handlers handlers);
  /// The same, but a new CQ is made off the reactor.
  static task<result<std::unique_ptr<attachment>>> attach_off_reactor(device on,
                                                                      std::uint32_t entries,
                                                                      event_handlers handlers);

  completion_engine(device on, driver::owned<ibv_comp_channel> channel);

 private:
  /// What the device gave for a new CQ.
  struct new_queue {
    driver::owned<ibv_cq> native;
    std::uint32_t depth;
    driver::owned<ibv_td> thread_domain;  ///< With the first only.
  };

  static result<counted_ptr<completion_engine>> for_this_reactor(const device& on);
  /// Or null.
  [[nodiscard]] completion_queue* queue_with_room(std::uint32_t entries) const noexcept;
  [[nodiscard]] std::uint32_t next_depth(std::uint32_t entries) const noexcept;
  /// Slow, and for any thread.
  [[nodiscard]] result<new_queue> create_queue(std::uint32_t depth, std::uint32_t least_depth,
                                               bool is_first) const;
  completion_queue& add(new_queue made);

  void on_channel_ready(poll_events events) noexcept;
  void read_events() noexcept override;
  /// Passes each event to every reactor.
  void on_device_events(poll_events events) noexcept;
  void handle(const device_event& event) noexcept;
  void on_queue_failure(const completion_queue& queue, const char* cause) noexcept override;

  device device_;
  reactor_context& context_ = reactor_context::current();
  driver::owned<ibv_comp_channel> channel_;
  driver::owned<ibv_td> thread_domain_;
  std::vector<std::unique_ptr<completion_queue>> queues_;
  /// Connections that are made together wait for one new CQ, and do not make one each.
  mutex growing_;
  std::unordered_map<const void*, attachment*> attached_;  ///< By identity.
  bool has_unread_events_ = false;
  device_events::subscription events_ = driver::of(device_).events.subscribe(
      device_events::handler::to<&completion_engine::handle>(this));
  watch channel_watch_{callback<poll_events>::to<&completion_engine::on_channel_ready>(this)};
  watch event_watch_{callback<poll_events>::to<&completion_engine::on_device_events>(this)};
};

}  // namespace adverb::detail
