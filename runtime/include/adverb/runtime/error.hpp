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

/// The kind of a failure, for a program to act on. The numeric values never change.
enum class errc : std::uint8_t {
  cancelled = 1,       ///< The operation was cancelled.
  timed_out,           ///< A deadline passed.
  closed,              ///< The local object was closed or destroyed.
  invalid_argument,    ///< The call can never work with these arguments.
  invalid_state,       ///< The object's state forbids the call, as when a request is in flight.
  out_of_range,        ///< A range or a page lies outside its slice, segment or lease.
  too_large,           ///< A size or a count exceeds a documented limit.
  length_mismatch,     ///< Two lengths differ, or a message is longer than its receive buffer.
  unsupported,         ///< The device or the peer lacks the operation, method or version.
  out_of_resources,    ///< A limit was reached locally or at the listener. The message names it.
  permission_denied,   ///< The system denied permission, or the two ends do not share a secret.
  invalid_address,     ///< The address is malformed, or is not one of this host's.
  name_not_found,      ///< The host name has no address.
  address_in_use,      ///< Another listener is using the address.
  no_device,           ///< No RDMA device serves the address.
  no_route,            ///< No route leads to the address.
  unreachable,         ///< A route exists, but the host does not answer.
  refused,             ///< Nothing that can take the connection is listening at the address.
  rejected,            ///< The listener received the connection request and declined it.
  disconnected,        ///< The connection has ended.
  protocol_violation,  ///< The peer sent something that the protocol forbids.
  local_access,        ///< Local memory is not registered for this use.
  remote_access,       ///< The rkey does not allow this access to the peer's memory.
  remote_failure,      ///< The peer failed to execute the request.
  receiver_not_ready,  ///< A message arrived when no receive was posted (RNR).
  effect_unknown,      ///< A cancelled operation was aborted. It may have reached the peer.
  device_failure,      ///< The device reported an internal fault.
  end_of_stream,       ///< The peer closed the channel or stream, and no message is left.
  handler_failed,      ///< A server's handler threw.
  already_exists,      ///< The name or key is in use.
  aborted,             ///< The peer or the local program abandoned the exchange.
  system,              ///< Any other failure of a system call; see `error::system_code()`.
  not_found,           ///< The requested item does not exist. Handlers may return this code.
  application,         ///< An application-defined failure; see `error::application_code()`.
  no_quorum,           ///< Too many branches of `when_quorum` failed.
  lease_ended,         ///< The transfer's lease has expired, or was revoked or released.
  withdrawn,           ///< The segment's owner has withdrawn it.
  peer_restarted,      ///< The segment or the lease dates from before the peer restarted.
};

/// A string that lasts as long as the program, such as a string literal. Storing one needs no copy.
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
/// An error that has no peer, cause, remedy or attachment allocates no memory. Copies may be passed
/// to any thread.
class [[nodiscard]] error {
 public:
  error(errc code, literal operation = "") noexcept : code_(code), operation_(operation) {}

  /// Makes an error from an `errno` value, with the closest matching `errc`. The code is never
  /// `cancelled`, which always means that the program itself cancelled something.
  static error from_errno(int number, literal operation) noexcept;

  [[nodiscard]] errc code() const noexcept { return code_; }
  /// The `errno` value that caused the error, or 0.
  [[nodiscard]] int system_code() const noexcept { return system_code_; }
  /// An application-defined code. RPC passes it from a handler to the caller.
  [[nodiscard]] std::optional<std::int32_t> application_code() const noexcept;
  /// The error as one line, such as "read from 10.0.0.1:7471: remote access error: CAUSE; REMEDY".
  [[nodiscard]] std::string message() const;

  /// Returns the attached value, such as a `work_completion`, or null if no `T` is attached.
  template <class T>
  [[nodiscard]] const T* attachment() const noexcept {
    return std::any_cast<T>(any_attachment());
  }

  /// Each `with_` function returns a copy of the error with one part replaced. If memory for the
  /// new part can't be allocated, that part is omitted.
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

/// The exception that `result::value()` and adverb's constructors throw.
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
