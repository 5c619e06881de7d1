#pragma once

#include <adverb/runtime/result.hpp>

#include <concepts>
#include <utility>

/// Passes an error up, in a coroutine that returns `task<result<U>>`. It evaluates an expression of
/// type `result<T>`, and `co_return`s the error if there is one.
///
///     ADVERB_CO_TRY(co_await peer.send("ping"));           // Discards the value, if any.
///     ADVERB_CO_TRY(auto reply, co_await peer.receive());  // Moves the value into a new variable,
///     ADVERB_CO_TRY(reply, co_await peer.receive());       // or assigns it to an existing one.
///     co_return {};                                        // Required in a task<result<void>>.
///
/// It is a statement, not an expression. The forms with a variable expand to several statements, so
/// they need braces under an `if` or a loop. They copy the value of a named result, unless you
/// `std::move` the result. The first comma outside parentheses ends the variable, so write
/// `ADVERB_CO_TRY((f<a, b>()))`, and use `auto` for a type that has a comma. The variable can't be
/// a structured binding.
#define ADVERB_CO_TRY(...) ADVERB_DETAIL_TRY(co_return, __VA_ARGS__)

/// The same in a plain function that returns a `result`.
#define ADVERB_TRY(...) ADVERB_DETAIL_TRY(return, __VA_ARGS__)

namespace adverb::detail {
template <class T>
result<void> tried_status(const result<T>& outcome) noexcept {
  static_assert(
      !is_result<T> && !std::same_as<T, error> && !std::same_as<T, errc>,
      "this would discard an inner failure; use and_then, not transform, or name a variable");
  if (outcome) return {};
  return outcome.error();
}
}  // namespace adverb::detail

// NOLINTBEGIN(bugprone-macro-parentheses): a keyword or a declaration can't have any.
#define ADVERB_DETAIL_TRY(leave, first, ...)                                                     \
  ADVERB_DETAIL_TRY_FORM##__VA_OPT__(_WITH_VARIABLE)(leave, ADVERB_DETAIL_TRY_NAME(__COUNTER__), \
                                                     first __VA_OPT__(, ) __VA_ARGS__)

#define ADVERB_DETAIL_TRY_FORM(leave, outcome, expression)           \
  do {                                                               \
    const auto outcome = ::adverb::detail::tried_status(expression); \
    if (!outcome.has_value()) leave outcome.error();                 \
  } while (false)

#define ADVERB_DETAIL_TRY_FORM_WITH_VARIABLE(leave, outcome, variable, ...)                      \
  auto outcome = __VA_ARGS__;                                                                    \
  static_assert(::adverb::detail::is_result<decltype(outcome)>, "it must be an adverb::result"); \
  if (!outcome.has_value()) leave outcome.error();                                               \
  variable = *std::move(outcome)
// NOLINTEND(bugprone-macro-parentheses)

#define ADVERB_DETAIL_TRY_NAME(number) ADVERB_DETAIL_TRY_PASTE(number)
#define ADVERB_DETAIL_TRY_PASTE(number) adverb_tried_##number
