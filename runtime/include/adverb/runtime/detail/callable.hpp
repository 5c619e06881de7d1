#pragma once

#include <functional>
#include <type_traits>
#include <utility>

namespace adverb::detail {

/// What a coroutine keeps of the callable it was given: a reference to a named one, or a copy of a
/// temporary that owns nothing.
template <class Callable>
auto hold_callable(Callable&& callable) {
  if constexpr (std::is_lvalue_reference_v<Callable>) {
    return std::ref(callable);
  } else {
    static_assert(std::is_trivially_destructible_v<Callable>,
                  "g++ 12 destroys a temporary lambda's captures twice in a co_await expression. "
                  "Give the lambda a name first, or capture by reference, or pass what it owns as "
                  "further arguments.");
    return std::forward<Callable>(callable);
  }
}

}  // namespace adverb::detail
