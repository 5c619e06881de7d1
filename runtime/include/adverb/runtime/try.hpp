#pragma once

#include <adverb/runtime/result.hpp>

#include <utility>

/// In a coroutine that returns `task<result<U>>`: evaluates an expression that gives a `result`,
/// and `co_return`s its error if it has one.
///
///     ADVERB_CO_TRY(co_await peer.send("ping"));             // Discards the value, if any.
///     ADVERB_CO_TRY(auto reply, co_await peer.receive());    // Moves it into a new variable,
///     ADVERB_CO_TRY(reply, co_await peer.receive());         // or into one that exists.
///
/// It is a statement, not an expression, because g++ 12 miscompiles `co_await` inside a statement
/// expression. The forms with a variable are several statements, and so need braces under an `if`
/// or a loop. The first comma outside parentheses ends the variable, so put an expression such as
/// `f<a, b>()` in parentheses when it stands alone. A named result's value is copied into the
/// variable, unless you `std::move` the result.
#define ADVERB_CO_TRY(...) ADVERB_DETAIL_TRY(co_return, __VA_ARGS__)

/// The same in a plain function that returns a `result`.
#define ADVERB_TRY(...) ADVERB_DETAIL_TRY(return, __VA_ARGS__)

namespace adverb::detail {
template <class T>
result<void> tried_status(const result<T>& outcome) noexcept {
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

#define ADVERB_DETAIL_TRY_FORM_WITH_VARIABLE(leave, outcome, variable, ...) \
  auto outcome = __VA_ARGS__;                                               \
  if (!outcome.has_value()) leave outcome.error();                          \
  variable = *std::move(outcome)
// NOLINTEND(bugprone-macro-parentheses)

#define ADVERB_DETAIL_TRY_NAME(number) ADVERB_DETAIL_TRY_PASTE(number)
#define ADVERB_DETAIL_TRY_PASTE(number) adverb_tried_##number
