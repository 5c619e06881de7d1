#pragma once

#include <adverb/runtime/clock.hpp>
#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/internal/watch.hpp>
#include <adverb/runtime/poller.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/verbs/device.hpp>
#include <adverb/verbs/internal/driver.hpp>

#include <infiniband/verbs.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "tally.hpp"

namespace adverb::detail {

/// Where a queue pair's completions and events go. It must not detach inside these calls.
class completion_sink {
 public:
  virtual void on_completion(const ibv_wc& completion) noexcept = 0;
  virtual void on_failure(const error& reason) noexcept = 0;
  virtual void on_first_message() noexcept = 0;

 protected:
  ~completion_sink() = default;
};

/// One reactor's completion channel and completion queues on one device. It exists while a queue
/// pair is attached to it.
///
/// The upper half of a `wr_id` is the sink's tag: its index in a table here, and a generation. Some
/// devices leave a destroyed queue pair's completions behind, and those then match no tag.
class completion_engine final : public poller {
  struct shared_queue;

 public:
  /// A sink's route, and its reserved room in a completion queue.
  class attachment : detail::pinned {
   public:
    attachment(std::shared_ptr<completion_engine> engine, std::uint32_t index) noexcept
        : engine_(std::move(engine)), index_(index) {}
    ~attachment() { engine_->detach(index_); }

    [[nodiscard]] const driver::owned<ibv_cq>& queue() const noexcept;
    /// The upper half of the sink's `wr_id`s, in place.
    [[nodiscard]] std::uint64_t id_base() const noexcept;
    /// For the queue pair's `qp_context`.
    [[nodiscard]] void* identity() const noexcept;
    [[nodiscard]] reactor_counters& tally() const noexcept { return engine_->tally_; }
    /// Delivers all that the completion queue holds, to this sink and to the others.
    void drain() const noexcept;
    /// Blocks until the device says that a failed queue pair will take no more shared receives.
    void await_last_receive(duration limit) const noexcept;

   private:
    std::shared_ptr<completion_engine> engine_;
    std::uint32_t index_;
  };

  /// Reserves `room` entries for `sink`, so that no completion queue can overrun.
  static result<std::unique_ptr<attachment>> attach(const device& on, completion_sink& sink,
                                                    std::uint32_t room);

  completion_engine(device on, driver::owned<ibv_comp_channel> channel);
  ~completion_engine() override;

  bool poll() noexcept override;
  void arm() noexcept override;

  void handle(const device_event& event) noexcept;

 private:
  static constexpr std::uint32_t index_bits = 20;
  static constexpr std::uint32_t index_limit = 1U << index_bits;
  static constexpr int batch_size = 64;

  struct shared_queue {
    driver::owned<ibv_cq> native;
    std::uint32_t capacity = 0;
    std::uint32_t reserved = 0;
    bool armed = false;
    bool broken = false;
  };

  struct route {
    completion_sink* sink = nullptr;
    std::uint32_t tag = 0;
    std::uint32_t room = 0;
    shared_queue* queue = nullptr;
    void* identity = nullptr;
  };

  static result<std::shared_ptr<completion_engine>> for_this_reactor(const device& on);
  result<shared_queue*> queue_with_room(std::uint32_t room);
  void detach(std::uint32_t index) noexcept;

  /// Returns how many completions there were.
  int poll_batch(shared_queue& queue) noexcept;
  void fail(shared_queue& queue, const char* cause) noexcept;
  void on_channel_ready(poll_events events) noexcept;
  void on_device_events(poll_events events) noexcept;
  /// Takes an event, if there is one, and passes it to every reactor.
  std::optional<device_event> forward_event() noexcept;

  device device_;
  reactor_counters& tally_ = reactor_tally();
  driver::owned<ibv_comp_channel> channel_;
  std::vector<std::unique_ptr<shared_queue>> queues_;
  std::vector<route> routes_;
  std::vector<std::uint32_t> free_routes_;
  /// Starts as zeros, for the fields that a device never writes.
  std::array<ibv_wc, batch_size> batch_{};
  device_events::subscription events_ = driver::of(device_).events.subscribe(
      device_events::handler::to<&completion_engine::handle>(this));
  watch channel_watch_{callback<poll_events>::to<&completion_engine::on_channel_ready>(this)};
  watch event_watch_{callback<poll_events>::to<&completion_engine::on_device_events>(this)};
};

}  // namespace adverb::detail
