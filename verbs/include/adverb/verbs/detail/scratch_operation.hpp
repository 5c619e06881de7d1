#pragma once

#include <adverb/runtime/detail/waiter.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/verbs/detail/layout.hpp>
#include <adverb/verbs/detail/queue_pair_base.hpp>
#include <adverb/verbs/detail/work_entry.hpp>

#include <coroutine>
#include <cstdint>
#include <optional>
#include <type_traits>

namespace adverb::detail {

/// The base of the awaiters for atomics and flushes. The few bytes that they fetch are written to
/// the QP's own registered scratch memory, so the caller needs no buffer.
class scratch_wait : public waiter {
 public:
  scratch_wait(const counted_ptr<queue_pair_state>& owner, const send_header& header,
               std::uint32_t bytes) noexcept;

  [[nodiscard]] bool await_ready() const noexcept { return false; }

  template <class Promise>
  bool await_suspend(std::coroutine_handle<Promise> coroutine,
                     std::source_location where = std::source_location::current()) noexcept {
    stop_state& stop = stop_state_of(coroutine);
    return submit(stop.requested()) ? suspend(coroutine, stop, where) : proceed(coroutine);
  }

 protected:
  scratch_wait(scratch_wait&&) noexcept = default;
  ~scratch_wait() = default;

  result<std::uint64_t> outcome() const noexcept;

 private:
  /// Returns true if the request was queued.
  bool submit(bool stopped) noexcept;
  void on_end() noexcept;
  void on_stop() noexcept override;
  void report(const wait_report& above) const override;

  counted_ptr<queue_pair_state> owner_;
  ibv_sge element_;
  post_error invalid_;
  result<void> has_scratch_;
  std::uint64_t fetched_ = 0;
  std::optional<callback<>> on_end_;
  send_entry entry_;
};

/// `co_await` returns `result<Value>`: the previous remote value for an atomic, and `void` for a
/// flush.
template <class Value>
class [[nodiscard]] scratch_operation final : public scratch_wait {
 public:
  using scratch_wait::scratch_wait;

  result<Value> await_resume() const noexcept {
    const result<std::uint64_t> fetched = outcome();
    if (!fetched) return fetched.error();
    if constexpr (std::is_void_v<Value>) {
      return {};
    } else {
      return *fetched;
    }
  }
};

using atomic_operation = scratch_operation<std::uint64_t>;
using flush_operation = scratch_operation<void>;

}  // namespace adverb::detail
