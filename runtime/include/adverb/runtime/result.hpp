#pragma once

#include <adverb/runtime/detail/expects.hpp>
#include <adverb/runtime/detail/result_traits.hpp>
#include <adverb/runtime/error.hpp>

#include <concepts>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

namespace adverb {

namespace detail {
[[noreturn]] void throw_error(const error& failure);
}

/// A `T` or an `error`, with the accessors and the monadic operations of `std::expected`. It is
/// made from either directly, with no `unexpected`. To fail with a bare code, a task writes
/// `co_return errc::aborted;`, and a plain function `return {errc::aborted};`. If `errc` converts
/// to `T`, as to `std::error_code`, both make a value instead, so write `error{errc::aborted}`.
///
/// `value()` throws `adverb::exception` on an error. `*`, `->` and `error()` abort the program when
/// the other alternative is held. `ADVERB_CO_TRY`, in try.hpp, passes an error up to the caller.
template <class T>
class [[nodiscard]] result {
 public:
  using value_type = T;

  template <class Value = T>
    requires(!std::same_as<std::remove_cvref_t<Value>, result> &&
             !std::same_as<std::remove_cvref_t<Value>, adverb::error> &&
             std::convertible_to<Value, T>)
  result(Value&& value) : value_(std::forward<Value>(value)), has_value_(true) {}
  result(adverb::error failure) noexcept : failure_(std::move(failure)), has_value_(false) {}

  result(const result& other)
    requires std::copy_constructible<T>
  {
    take(other);
  }
  result(result&& other) noexcept { take(std::move(other)); }
  result& operator=(result other) noexcept {
    destroy();
    take(std::move(other));
    return *this;
  }
  ~result() { destroy(); }

  [[nodiscard]] bool has_value() const noexcept { return has_value_; }
  explicit operator bool() const noexcept { return has_value(); }

  T& value() & { return throw_if_failed(), **this; }
  const T& value() const& { return throw_if_failed(), **this; }
  T value() && { return std::move(value()); }

  [[nodiscard]] T value_or(T fallback) const& { return has_value() ? **this : std::move(fallback); }
  [[nodiscard]] T value_or(T fallback) && { return std::move(has_value() ? **this : fallback); }

  T* operator->() noexcept { return expect_value(), std::addressof(value_); }
  const T* operator->() const noexcept { return expect_value(), std::addressof(value_); }
  T& operator*() & noexcept { return *operator->(); }
  const T& operator*() const& noexcept { return *operator->(); }
  T&& operator*() && noexcept { return std::move(*operator->()); }

  [[nodiscard]] const adverb::error& error() const noexcept {
    detail::expects(!has_value(), "error() needs a result that holds an error");
    return failure_;
  }

  /// The result that holds `function(value)`, or this one's error.
  template <class Function>
  auto transform(Function&& function) & {
    return detail::transformed(*this, std::forward<Function>(function));
  }
  template <class Function>
  auto transform(Function&& function) const& {
    return detail::transformed(*this, std::forward<Function>(function));
  }
  template <class Function>
  auto transform(Function&& function) && {
    return detail::transformed(std::move(*this), std::forward<Function>(function));
  }

  /// The `result` that `function(value)` returns, or this one's error.
  template <class Function>
  auto and_then(Function&& function) & {
    return detail::continued(*this, std::forward<Function>(function));
  }
  template <class Function>
  auto and_then(Function&& function) const& {
    return detail::continued(*this, std::forward<Function>(function));
  }
  template <class Function>
  auto and_then(Function&& function) && {
    return detail::continued(std::move(*this), std::forward<Function>(function));
  }

  /// This one's value, or the `result<T>` that `function(error)` returns.
  template <class Function>
  auto or_else(Function&& function) const& {
    return detail::recovered(*this, std::forward<Function>(function));
  }
  template <class Function>
  auto or_else(Function&& function) && {
    return detail::recovered(std::move(*this), std::forward<Function>(function));
  }

  /// This one's value, or the `error` or `errc` that `function(error)` returns.
  template <class Function>
  auto transform_error(Function&& function) const& {
    return detail::with_error_transformed(*this, std::forward<Function>(function));
  }
  template <class Function>
  auto transform_error(Function&& function) && {
    return detail::with_error_transformed(std::move(*this), std::forward<Function>(function));
  }

  /// Whether this is a failure with that code.
  friend bool operator==(const result& left, errc right) noexcept {
    return !left && left.error() == right;
  }

 private:
  void expect_value() const noexcept {
    detail::expects(has_value(), "* and -> need a result that holds a value");
  }

  void throw_if_failed() const {
    if (!has_value()) detail::throw_error(failure_);
  }

  template <class Other>
  void take(Other&& other) {
    has_value_ = other.has_value_;
    if (has_value_) {
      std::construct_at(&value_, std::forward<Other>(other).value_);
    } else {
      std::construct_at(&failure_, std::forward<Other>(other).failure_);
    }
  }

  void destroy() noexcept { has_value_ ? std::destroy_at(&value_) : std::destroy_at(&failure_); }

  // Not a std::variant, whose moves and destruction g++ 12 leaves as calls.
  // NOLINTBEGIN(readability-identifier-naming): it takes a union's members for public.
  union {
    T value_;
    adverb::error failure_;
  };
  // NOLINTEND(readability-identifier-naming)
  bool has_value_;
};

/// Success or an `error`. `return {};` is success.
template <>
class [[nodiscard]] result<void> {
 public:
  using value_type = void;

  result() noexcept = default;
  result(adverb::error failure) noexcept : failure_(std::move(failure)) {}

  [[nodiscard]] bool has_value() const noexcept { return !failure_.has_value(); }
  explicit operator bool() const noexcept { return has_value(); }

  void value() const {
    if (failure_) detail::throw_error(*failure_);
  }

  [[nodiscard]] const adverb::error& error() const noexcept {
    detail::expects(failure_.has_value(), "error() needs a result that holds an error");
    return *failure_;
  }

  /// As on `result<T>`, except that the first two call `function()`.
  template <class Function>
  auto transform(Function&& function) const {
    return detail::transformed(*this, std::forward<Function>(function));
  }
  template <class Function>
  auto and_then(Function&& function) const {
    return detail::continued(*this, std::forward<Function>(function));
  }
  template <class Function>
  auto or_else(Function&& function) const {
    return detail::recovered(*this, std::forward<Function>(function));
  }
  template <class Function>
  auto transform_error(Function&& function) const {
    return detail::with_error_transformed(*this, std::forward<Function>(function));
  }

  friend bool operator==(const result& left, errc right) noexcept {
    return !left && left.error() == right;
  }

 private:
  std::optional<adverb::error> failure_;
};

}  // namespace adverb
