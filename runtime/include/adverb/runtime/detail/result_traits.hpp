#pragma once

// Traits of `result`, and the bodies of its monadic operations, which are the same for every value
// category and for `result<void>`.

#include <adverb/runtime/error.hpp>

#include <concepts>
#include <functional>
#include <type_traits>
#include <utility>

namespace adverb {
template <class T>
class result;
}

namespace adverb::detail {

template <class T>
inline constexpr bool is_result = false;
template <class T>
inline constexpr bool is_result<result<T>> = true;
template <class T>
using as_result_t = std::conditional_t<is_result<T>, T, result<T>>;

template <class Result, class Function>
decltype(auto) invoke_on_value(Result&& from, Function&& function) {
  if constexpr (std::is_void_v<typename std::remove_cvref_t<Result>::value_type>) {
    return std::invoke(std::forward<Function>(function));
  } else {
    return std::invoke(std::forward<Function>(function), *std::forward<Result>(from));
  }
}

template <class Result, class Function>
using returned_for_value_t = std::remove_cvref_t<decltype(detail::invoke_on_value(
    std::declval<Result>(), std::declval<Function>()))>;

template <class Result, class Function>
auto transformed(Result&& from, Function&& function) {
  using value = returned_for_value_t<Result, Function>;
  static_assert(!std::same_as<value, error>, "use and_then for a function that reports a failure");
  if (!from) return result<value>{from.error()};
  if constexpr (std::is_void_v<value>) {
    detail::invoke_on_value(std::forward<Result>(from), std::forward<Function>(function));
    return result<value>{};
  } else {
    return result<value>{
        detail::invoke_on_value(std::forward<Result>(from), std::forward<Function>(function))};
  }
}

template <class Result, class Function>
auto continued(Result&& from, Function&& function) -> returned_for_value_t<Result, Function> {
  static_assert(is_result<returned_for_value_t<Result, Function>>,
                "and_then takes a function that returns a result; use transform for any other");
  if (!from) return from.error();
  return detail::invoke_on_value(std::forward<Result>(from), std::forward<Function>(function));
}

template <class Result, class Function>
std::remove_cvref_t<Result> recovered(Result&& from, Function&& function) {
  if (from) return std::forward<Result>(from);
  return std::invoke(std::forward<Function>(function), from.error());
}

template <class Result, class Function>
std::remove_cvref_t<Result> with_error_transformed(Result&& from, Function&& function) {
  if (from) return std::forward<Result>(from);
  return error{std::invoke(std::forward<Function>(function), from.error())};
}

}  // namespace adverb::detail
