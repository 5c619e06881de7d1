#pragma once

#include <adverb/runtime/detail/callback.hpp>
#include <adverb/runtime/detail/counted.hpp>
#include <adverb/runtime/detail/frame_pool.hpp>
#include <adverb/runtime/detail/waiter.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/verbs/detail/operation.hpp>
#include <adverb/verbs/registered_slice.hpp>
#include <adverb/verbs/remote_slice.hpp>
#include <adverb/verbs/work_completion.hpp>

#include <algorithm>
#include <array>
#include <cerrno>
#include <concepts>
#include <coroutine>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <source_location>
#include <span>
#include <utility>

namespace adverb::detail {

class channel_state;

/// Flow control for a channel's small one-sided operations. They go straight to the QP while the
/// window has space and no other operation is waiting.
struct transfer_gate {
  /// An operation of up to this size is never split into pieces.
  static constexpr std::uint64_t small_bytes = 16U << 10U;

  /// Each operation counts as at least 1 KiB, so the window also limits the number of operations.
  static constexpr std::uint64_t weight_of(std::uint64_t bytes) noexcept {
    return std::max<std::uint64_t>(bytes, 1024);
  }

  [[nodiscard]] bool admits(opcode kind, std::uint64_t bytes) const noexcept {
    return bytes <= small_bytes && started - finished < window &&
           (kind == opcode::read || admits_writes);
  }

  void start(std::uint64_t bytes) noexcept { started += weight_of(bytes); }

  void finish(std::uint64_t bytes) noexcept {
    finished += weight_of(bytes);
    bytes_moved += bytes;
    if (window == 0) on_room();
  }

  callback<> on_room;
  std::uint64_t window = 0;  ///< 0 while any operation is waiting.
  std::uint64_t started = 0;
  std::uint64_t finished = 0;
  std::uint64_t bytes_moved = 0;  ///< Includes large operations.
  /// Whether WRITEs and atomics may take the fast path. False if the channel has a lane, whose
  /// messages could overtake them.
  bool admits_writes = true;
};

/// The part of a `channel_state` that awaiters use inline.
class channel_base : public counted {
 public:
  explicit channel_base(callback<> on_room) noexcept : gate{on_room} {}

  transfer_gate gate;
};

struct one_sided_terms {
  one_sided_terms(opcode its_kind, send_flags its_flags, const remote_slice& remote) noexcept
      : address(remote.address()), key(remote.key()), kind(its_kind), flags(its_flags) {}

  std::uint64_t address;
  std::uint32_t key;
  opcode kind;
  send_flags flags;
};

/// The slow path of a one-sided operation that must wait for space in the window, or be split into
/// pieces.
class paced_wait : public waiter, public pooled_frame {
 public:
  /// Returns null if the allocation fails. When a small operation may be posted, `post_whole` is
  /// called to pass the coroutine to the QP's own awaiter. It sets its argument to true if the
  /// coroutine must stay suspended.
  static std::unique_ptr<paced_wait> make(const counted_ptr<channel_state>& channel,
                                          const one_sided_terms& terms,
                                          std::span<const registered_slice> local,
                                          callback<bool&> post_whole) noexcept;
  paced_wait(paced_wait&&) = delete;
  virtual ~paced_wait() = default;

  template <class Promise>
  void begin(std::coroutine_handle<Promise> coroutine, std::source_location where) noexcept {
    suspended = coroutine;
    suspended_at = where;
    suspend(coroutine, stop_state_of(coroutine), where);
    enqueue();
  }

  /// Empty if the operation was posted through `post_whole`.
  [[nodiscard]] virtual std::optional<result<work_completion>> outcome() const noexcept = 0;

  std::coroutine_handle<> suspended;
  std::source_location suspended_at;

 protected:
  paced_wait() = default;

 private:
  virtual void enqueue() noexcept = 0;
};

/// The awaiter of a channel's READ, WRITE, atomic or flush. `Direct` is the QP's awaiter for the
/// same operation. It handles all small operations, and `co_await` returns the same type as it does
/// on `Direct`. `Elements` is the maximum number of local slices.
template <class Direct, std::size_t Elements>
class [[nodiscard]] one_sided_operation {
  using outcome = decltype(std::declval<const Direct&>().await_resume());

 public:
  /// `make_direct` returns the `Direct`. The arguments are copied field by field, because a wide
  /// load of values that the caller has just stored separately would stall the CPU.
  template <class Memory, class Make>
  [[gnu::always_inline]] one_sided_operation(const counted_ptr<channel_state>& owner, opcode kind,
                                             send_flags flags, const Memory& local,
                                             const remote_slice& remote, Make make_direct) noexcept
      : direct_(make_direct()), owner_(owner), terms_(kind, flags, remote) {
    if constexpr (Elements == 1) {
      const registered_slice& slice = local;
      std::construct_at(local_.data(), slice.bytes(),
                        slice_origin{origin_of(slice).region, origin_of(slice).cell});
      bytes_ = slice.size();
    } else if constexpr (Elements > 1) {
      auto next = local_.begin();
      for (const registered_slice& slice : as_list(local)) {
        if (slice.size() > 0 && next != local_.end()) *next++ = slice;
        bytes_ += slice.size();
      }
    }
    // An invalid operation bypasses the window, and fails immediately with the QP's own error.
    if constexpr (Elements > 0) is_valid_ = direct_.is_valid();
  }

  [[nodiscard]] bool await_ready() const noexcept { return false; }

  template <class Promise>
  [[gnu::always_inline]] bool await_suspend(
      std::coroutine_handle<Promise> coroutine,
      std::source_location where = std::source_location::current()) {
    if (!gate().admits(terms_.kind, bytes_) && is_valid_ && !stop_state_of(coroutine).requested())
        [[unlikely]] {
      return wait_for_turn(coroutine, where);
    }
    gate().start(bytes_);
    return direct_.await_suspend(coroutine, where);
  }

  [[gnu::always_inline]] outcome await_resume() noexcept {
    if (took_turn_) [[unlikely]] {
      return resume_paced();
    }
    gate().finish(bytes_);
    return direct_.await_resume();
  }

 private:
  [[nodiscard]] transfer_gate& gate() const noexcept {
    return owner_.template as<channel_base>().gate;
  }

  template <class Promise>
  [[gnu::noinline]] bool wait_for_turn(std::coroutine_handle<Promise> coroutine,
                                       std::source_location where) {
    took_turn_ = true;
    paced_ = paced_wait::make(owner_, terms_, local_,
                              callback<bool&>::to<&one_sided_operation::post_whole<Promise>>(this));
    if (paced_) paced_->begin(coroutine, where);
    return paced_ != nullptr;
  }

  template <class Promise>
  void post_whole(bool& waits) noexcept {
    waits = direct_.await_suspend(
        std::coroutine_handle<Promise>::from_address(paced_->suspended.address()),
        paced_->suspended_at);
  }

  [[gnu::noinline]] outcome resume_paced() noexcept {
    took_turn_ = false;
    if (!paced_) return error::from_errno(ENOMEM, "start a one-sided operation");
    const std::optional<result<work_completion>> ended = std::exchange(paced_, {})->outcome();
    if (!ended) return direct_.await_resume();
    if constexpr (std::same_as<outcome, result<work_completion>>) return *ended;
    return ended->error();
  }

  Direct direct_;
  counted_ptr<channel_state> owner_;
  std::unique_ptr<paced_wait> paced_;
  one_sided_terms terms_;
  std::uint64_t bytes_ = 0;
  bool is_valid_ = true;
  bool took_turn_ = false;
  std::array<registered_slice, Elements> local_;
};

/// READ and WRITE share one awaiter type, so that a program can choose between them with `?:`.
template <class Memory>
using channel_transfer = one_sided_operation<send_operation<Memory>, elements_for<Memory>>;

}  // namespace adverb::detail
