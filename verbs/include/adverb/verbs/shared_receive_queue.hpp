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
  std::uint32_t depth = 256;         ///< How many buffers there are.
  std::uint32_t buffer_size = 4096;  ///< A longer message ends its connection.
};

/// A message that a shared receive queue took in.
struct shared_receive {
  /// The message is at its start. It is posted again when it goes back to its pool.
  pooled_buffer buffer;
  /// Its `queue_pair_number()` is the `number()` of the queue pair that the message came to.
  work_completion completion;
  /// The `id()` of that queue pair, which may have ended since.
  std::uint64_t queue_pair_id = 0;

  /// A structured binding has two names: `auto [buffer, completion]`.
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

/// Receive buffers for many connections of one device and one reactor, so that an idle connection
/// needs none. A connection joins through `queue_pair_options::receive_queue`.
///
/// It owns its buffers and keeps the free ones posted. Destroying it ends its connections.
class shared_receive_queue {
 public:
  class recv_operation;

  /// Errors: unsupported; no_device, unless `domain` spans `on`; invalid_argument, too_large,
  /// out_of_resources.
  static result<shared_receive_queue> create(const protection_domain& domain, const device& on,
                                             shared_receive_queue_options options = {});

  /// Takes the next message of any of its connections. Gives `result<shared_receive>`. A
  /// connection that fails ends alone, and causes no error here.
  /// Stop: only the wait ends, and nothing is lost.
  /// Errors: cancelled, closed, device_failure.
  recv_operation recv() noexcept;

  /// Null once its reactor is gone or it has failed.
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
