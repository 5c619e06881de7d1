#pragma once

#include <adverb/runtime/detail/counted.hpp>
#include <adverb/runtime/detail/waiter.hpp>
#include <adverb/verbs/buffer_pool.hpp>
#include <adverb/verbs/device.hpp>
#include <adverb/verbs/work_completion.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>

namespace adverb {

namespace detail {
class shared_receive_state;
}

struct shared_receive_queue_options {
  std::uint32_t depth = 256;         ///< The number of buffers.
  std::uint32_t buffer_size = 4096;  ///< A longer message ends the connection that it came on.
};

/// A message received through a shared receive queue.
struct shared_receive {
  /// The buffer, with the message at its start. It is reposted when it returns to its pool.
  pooled_buffer buffer;
  /// `completion.queue_pair_number()` is the `number()` of the queue pair that received the
  /// message.
  work_completion completion;
  /// The `id()` of the queue pair that received the message. Its connection may have ended since.
  std::uint64_t queue_pair_id = 0;

  /// Supports a structured binding with two names: `auto [buffer, completion]`.
  template <std::size_t Index, class Self>
    requires std::same_as<std::remove_cvref_t<Self>, shared_receive>
  friend auto&& get(Self&& self) noexcept {
    if constexpr (Index == 0) {
      return std::forward<Self>(self).buffer;
    } else {
      return std::forward<Self>(self).completion;
    }
  }
};

/// A shared receive queue (SRQ): receive buffers that many connections share, so that an idle
/// connection needs none. The connections must all use one device and one reactor. Attach a
/// connection with `queue_pair_options::receive_queue`.
///
/// The queue owns its buffers, and keeps the free ones posted. Destroying the queue ends its
/// connections.
class shared_receive_queue {
 public:
  class recv_operation;

  /// Errors: unsupported; no_device, if `domain` does not span the device `on`; invalid_argument,
  /// too_large, out_of_resources.
  static result<shared_receive_queue> create(const protection_domain& domain, const device& on,
                                             shared_receive_queue_options options = {});

  /// Waits for the next message from any of the queue's connections. The failure of one connection
  /// affects no other connection, and is not reported here.
  /// Returns: `result<shared_receive>`.
  /// Cancellation: ends only the wait. No message is lost.
  /// Errors: cancelled, closed, device_failure.
  recv_operation recv() noexcept;

  /// Returns the SRQ, or null once the queue has failed or its reactor has been destroyed.
  [[nodiscard]] ibv_srq* native_handle() const noexcept;

 private:
  friend detail::shared_receive_state;

  explicit shared_receive_queue(detail::counted_ptr<detail::shared_receive_state> state) noexcept
      : state_(std::move(state)) {}

  detail::handle<detail::shared_receive_state> state_;
};

class [[nodiscard]] shared_receive_queue::recv_operation final
    : public detail::simple_wait<recv_operation> {
 public:
  result<shared_receive> await_resume() noexcept;

 private:
  friend shared_receive_queue;
  friend detail::shared_receive_state;
  friend simple_wait;
  static constexpr literal name = "receive from a shared queue";

  explicit recv_operation(detail::counted_ptr<detail::shared_receive_state> queue) noexcept
      : queue_(std::move(queue)) {}
  bool start() noexcept;

  detail::counted_ptr<detail::shared_receive_state> queue_;
  std::optional<shared_receive> taken_;
};

}  // namespace adverb

template <>
struct std::tuple_size<adverb::shared_receive> : std::integral_constant<std::size_t, 2> {};

template <std::size_t Index>
struct std::tuple_element<Index, adverb::shared_receive>
    : std::tuple_element<Index, std::tuple<adverb::pooled_buffer, adverb::work_completion>> {};
