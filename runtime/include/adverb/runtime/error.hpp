#pragma once

#include <adverb/runtime/detail/error_text.hpp>
#include <adverb/runtime/detail/text_formatter.hpp>

#include <fmt/format.h>

#include <any>
#include <cstdint>
#include <memory>
#include <new>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace adverb {

/// What went wrong, for a program to act on. The numbers are fixed.
enum class errc : std::uint8_t {
  cancelled = 1,       ///< A stop request ended the operation.
  timed_out,           ///< A deadline passed.
  closed,              ///< The local object was closed or destroyed.
  invalid_argument,    ///< The call can never work with these arguments.
  invalid_state,       ///< The call can't work now, as on a request that is in flight.
  out_of_range,        ///< A remote slice was cut outside its bounds.
  too_large,           ///< A size or a count is past a stated limit.
  length_mismatch,     ///< Two lengths that must agree don't, or a message outgrew its receive.
  unsupported,         ///< The device or the peer lacks the operation, method or version.
  out_of_resources,    ///< A limit is reached, here or at the listener. The message names it.
  permission_denied,   ///< The system forbids it, or the ends do not share a secret.
  invalid_address,     ///< The address is malformed, or is not one of this host's.
  name_not_found,      ///< The host name has no address.
  address_in_use,      ///< Something else listens there.
  no_device,           ///< No RDMA device serves the address.
  no_route,            ///< No route leads to the address.
  unreachable,         ///< A route exists, but the host does not answer.
  refused,             ///< Nothing listens there that can take the connection.
  rejected,            ///< The listener turned the connection down.
  disconnected,        ///< The connection has ended.
  protocol_violation,  ///< The peer sent something that it must not.
  local_access,        ///< Local memory is not registered for this use.
  remote_access,       ///< The peer's key does not allow this access.
  remote_failure,      ///< The peer could not carry the request out.
  receiver_not_ready,  ///< A message found no receive posted.
  effect_unknown,      ///< A stopped operation had to be cut off; the peer may have seen it.
  device_failure,      ///< The device reported a fault of its own.
  end_of_stream,       ///< The peer closed the channel in order, and no message is left.
  handler_failed,      ///< A server's handler threw.
  already_exists,      ///< The name or key is in use.
  aborted,             ///< The other side, or the program, gave the exchange up.
  system,              ///< Any other failure of a system call; see `error::system_code()`.
  not_found,           ///< What was asked for does not exist. It is for handlers to return.
  application,         ///< A program's own failure; see `error::application_code()`.
  no_quorum,           ///< Too many branches of `when_quorum` failed.
  lease_ended,         ///< The transfer's lease has expired, or was revoked or released.
  withdrawn,           ///< The segment's owner has withdrawn it.
  peer_restarted,      ///< The segment or the lease is of an earlier run of the peer.
};

/// Text that is known to last as long as the program, so that keeping it costs nothing.
class literal {
 public:
  consteval literal(const char* text) noexcept : text_(text) {}
  [[nodiscard]] std::string_view view() const noexcept { return text_; }

 private:
  const char* text_;
};

namespace detail {
enum class resource : std::uint8_t;
struct shortage;
}  // namespace detail

/// A failure: an `errc`, and a message that names the operation, the peer, the cause and a remedy.
///
/// One without peer, cause, remedy or attachment allocates nothing. Copies may go to any thread.
class [[nodiscard]] error {
 public:
  error(errc code, literal operation = "") noexcept : code_(code), operation_(operation) {}

  /// The error for an `errno` value, under the nearest `errc`. That is never `cancelled`, which
  /// only a stop request causes.
  static error from_errno(int number, literal operation) noexcept;

  [[nodiscard]] errc code() const noexcept { return code_; }
  /// The `errno` value behind it, or 0.
  [[nodiscard]] int system_code() const noexcept { return system_code_; }
  /// A code whose meaning is the program's own. RPC carries it from a handler to the caller.
  [[nodiscard]] std::optional<std::int32_t> application_code() const noexcept;
  /// One line, such as "read from 10.0.0.1:7471: remote access error: CAUSE; REMEDY".
  [[nodiscard]] std::string message() const;

  /// The value of type `T` that came with the error, such as a `work_completion`, or null.
  template <class T>
  [[nodiscard]] const T* attachment() const noexcept {
    return std::any_cast<T>(any_attachment());
  }

  /// Copies that differ in one part. A part for which there is no memory is left out.
  error with_code(errc code) const noexcept;
  error with_application_code(std::int32_t code) const noexcept;
  error with_operation(literal operation) const noexcept;
  error with_peer(detail::error_text peer) const noexcept;
  error with_cause(detail::error_text cause) const noexcept;
  /// Formats the cause as `fmt::format` does.
  template <class First, class... Rest>
  error with_cause(fmt::format_string<First, Rest...> format, First&& first, Rest&&... rest) const
      try {
    return with_cause(fmt::format(format, std::forward<First>(first), std::forward<Rest>(rest)...));
  } catch (const std::bad_alloc&) {
    return *this;
  }
  error with_remedy(detail::error_text remedy) const noexcept;
  template <class Value = std::any>
  error with_attachment(Value value) const try {
    return with_any_attachment(std::any{std::move(value)});
  } catch (const std::bad_alloc&) {
    return with_any_attachment({});
  }

  operator std::error_code() const noexcept;
  friend bool operator==(const error& left, errc right) noexcept { return left.code_ == right; }

 private:
  friend detail::shortage;
  struct context;

  template <class Part, class Value>
  error with(Part context::* part, Value value) const noexcept;
  error with_any_attachment(std::any value) const noexcept;
  [[nodiscard]] const std::any* any_attachment() const noexcept;

  errc code_;
  detail::resource lacking_{};
  int system_code_ = 0;
  literal operation_;
  std::shared_ptr<const context> context_;
};

/// What `result::value()` and constructors throw.
class exception : public std::runtime_error {
 public:
  explicit exception(const adverb::error& failure)
      : std::runtime_error(failure.message()), error_(failure) {}

  [[nodiscard]] const adverb::error& error() const noexcept { return error_; }

 private:
  adverb::error error_;
};

[[nodiscard]] std::string_view to_string(errc code) noexcept;
[[nodiscard]] std::error_code make_error_code(errc code) noexcept;

}  // namespace adverb

template <>
struct std::is_error_code_enum<adverb::errc> : std::true_type {};

template <>
struct fmt::formatter<adverb::errc> : adverb::detail::text_formatter {};

template <>
struct fmt::formatter<adverb::error> : fmt::formatter<std::string_view> {
  auto format(const adverb::error& failure, auto& context) const {
    return formatter<std::string_view>::format(failure.message(), context);
  }
};
