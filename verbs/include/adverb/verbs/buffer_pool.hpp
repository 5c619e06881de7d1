#pragma once

#include <adverb/runtime/detail/waiter.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/verbs/detail/buffer_hold.hpp>
#include <adverb/verbs/flags.hpp>
#include <adverb/verbs/protection_domain.hpp>
#include <adverb/verbs/registered_slice.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>

namespace adverb {

namespace detail {
class shared_receive_state;
}

struct buffer_pool_options {
  std::uint64_t buffer_size = 4096;
  std::uint32_t capacity = 64;   ///< The number of buffers.
  std::uint32_t alignment = 64;  ///< A power of two, up to 4096.
  /// The access rights of the buffers. All buffers share one rkey, so a peer that can access one of
  /// them can access them all.
  access allowed = access::local;
};

/// A buffer borrowed from a `buffer_pool`. It returns to the pool once this handle has been
/// destroyed and no request holds the buffer.
class pooled_buffer {
 public:
  [[nodiscard]] std::span<std::byte> bytes() const noexcept { return whole().bytes(); }
  [[nodiscard]] std::uint64_t size() const noexcept { return whole().size(); }

  [[nodiscard]] registered_slice slice(std::uint64_t offset, std::uint64_t length) const noexcept {
    return whole().slice(offset, length);
  }

  operator registered_slice() const noexcept { return whole(); }

 private:
  friend detail::pool_state;

  explicit pooled_buffer(const registered_slice& whole) noexcept
      : whole_(whole), hold_(origin_of(whole).cell) {}

  [[nodiscard]] registered_slice whole() const noexcept {
    return hold_ ? whole_ : registered_slice{};
  }

  registered_slice whole_;
  detail::buffer_hold hold_;
};

/// A pool of equally sized buffers in one region, which is registered once. Use the pool only from
/// the coroutines of one reactor. Buffers may outlive their pool.
class buffer_pool {
 public:
  class acquire_operation;

  /// Errors: invalid_argument, too_large, out_of_resources.
  static result<buffer_pool> create(const protection_domain& domain,
                                    buffer_pool_options options = {});

  /// Takes a buffer from the pool. If none is free, waits until one is, in order of arrival. The
  /// buffer is not cleared: it contains whatever its last user left in it.
  /// Returns: `result<pooled_buffer>`.
  /// Errors: cancelled; closed, if the pool is destroyed.
  acquire_operation acquire() noexcept;
  [[nodiscard]] std::optional<pooled_buffer> try_acquire() noexcept;

  [[nodiscard]] std::uint32_t available() const noexcept;

 private:
  friend detail::shared_receive_state;

  void call_on_return(std::optional<detail::callback<>> action) noexcept;

  explicit buffer_pool(detail::counted_ptr<detail::pool_state> state) noexcept
      : state_(std::move(state)) {}

  detail::handle<detail::pool_state> state_;
};

class [[nodiscard]] buffer_pool::acquire_operation final
    : public detail::simple_wait<acquire_operation> {
 public:
  result<pooled_buffer> await_resume() noexcept;

 private:
  friend buffer_pool;
  friend detail::pool_state;
  friend simple_wait;
  static constexpr literal name = "acquire a buffer";

  explicit acquire_operation(detail::counted_ptr<detail::pool_state> pool) noexcept
      : pool_(std::move(pool)) {}
  bool start() noexcept;

  detail::counted_ptr<detail::pool_state> pool_;
  std::optional<pooled_buffer> buffer_;
};

}  // namespace adverb
