#pragma once

#include <functional>
#include <type_traits>
#include <utility>

namespace adverb::detail {

/// Returns the form in which a coroutine stores a callable argument: a reference if the callable is
/// an lvalue, or a copy if it is a temporary, which must be trivially destructible.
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
