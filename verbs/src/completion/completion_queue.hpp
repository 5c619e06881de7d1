#pragma once

#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/internal/fork.hpp>
#include <adverb/runtime/poller.hpp>
#include <adverb/verbs/counters.hpp>
#include <adverb/verbs/detail/opcodes.hpp>
#include <adverb/verbs/internal/driver.hpp>

#include <infiniband/verbs.h>

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace adverb::detail {

/// Where the CQEs of one work queue go.
class completion_sink {
 public:
  /// Takes the first CQE, and perhaps more of its own that follow. Returns how many it left. It
  /// must not end a connection inside this call.
  virtual std::size_t on_completions(std::span<const ibv_wc> cqes) noexcept = 0;

 protected:
  ~completion_sink() = default;
};

/// A CQ that many work queues of one reactor share.
///
/// The low bits of a `wr_id` are its sink's tag: an index in a table here, and a generation. Some
/// devices leave a destroyed queue pair's CQEs behind, and those then match no tag.
class completion_queue final : public poller {
 public:
  /// A sink's entry in the table, for as long as this lives.
  class route : detail::pinned {
   public:
    route(completion_queue& queue, completion_sink& sink);
    ~route();

    [[nodiscard]] std::uint32_t tag() const noexcept { return queue_.targets_[index_].tag; }

   private:
    completion_queue& queue_;
    std::uint32_t index_;
  };

  /// The completion channel's side.
  class owner {
   public:
    /// Reads the events that have come, and calls `on_event_read` for each.
    virtual void read_events() noexcept = 0;
    /// The queue can no longer be used.
    virtual void on_queue_failure(const completion_queue& queue, const char* cause) noexcept = 0;

   protected:
    ~owner() = default;
  };

  completion_queue(driver::owned<ibv_cq> native, std::uint32_t capacity, reactor_counters& counters,
                   owner& its_owner);

  [[nodiscard]] const driver::owned<ibv_cq>& native() const noexcept { return native_; }

  /// A queue pair reserves an entry for each of its slots, so that the queue can't overrun.
  [[nodiscard]] bool has_room(std::uint32_t entries) const noexcept;
  void reserve(std::uint32_t entries) noexcept { reserved_ += entries; }
  void unreserve(std::uint32_t entries) noexcept { reserved_ -= entries; }
  [[nodiscard]] bool unused() const noexcept { return reserved_ == 0; }
  [[nodiscard]] std::uint32_t capacity() const noexcept { return capacity_; }

  bool poll() noexcept override;
  /// Delivers all that it holds. Unlike `poll`, it may be called from outside the reactor's turn.
  void drain() noexcept;

  void arm() noexcept override;
  /// From `arm` until the event that it asked for has been read.
  [[nodiscard]] bool armed() const noexcept { return armed_; }
  void on_event_read() noexcept { armed_ = false; }

  [[gnu::cold, gnu::noinline]] void fail(const char* cause) noexcept;

 private:
  static constexpr std::uint32_t index_limit = 1U << 18U;
  static constexpr int batch_size = 64;

  struct target {
    std::uint32_t tag;
    completion_sink* sink;
  };

  [[nodiscard]] bool broken() const noexcept { return batch_limit_ == 0; }
  /// Gives the first CQE to its sink, and returns how many are left.
  std::size_t deliver(std::span<const ibv_wc> cqes) noexcept;
  [[gnu::noinline]] void deliver_rest(std::size_t left) noexcept;
  std::uint32_t take_free_index();
  /// A poll would take the parent's CQEs.
  void leave_to_parent() noexcept { batch_limit_ = 0; }

  driver::owned<ibv_cq> native_;
  reactor_counters& counters_;
  std::vector<target> targets_;  ///< Its size is a power of two.
  std::uint32_t index_mask_ = 0;
  std::size_t batch_filled_ = 0;
  std::vector<std::uint32_t> free_indices_;
  std::uint32_t capacity_;
  std::uint32_t reserved_ = 0;
  bool armed_ = false;
  int batch_limit_ = batch_size;  ///< 0 once it is broken.
  owner& owner_;
  /// Starts as zeros, for the fields that a device never writes.
  std::array<ibv_wc, batch_size> batch_{};
  fork_hook on_fork_{callback<>::to<&completion_queue::leave_to_parent>(this)};
};

}  // namespace adverb::detail
