#pragma once

// Checks that take `co_await ...` as their argument, which CHECK can't under g++ 12.

#include <adverb/runtime/result.hpp>

#include <optional>
#include <source_location>
#include <string_view>
#include <utility>

namespace adverb::test {

/// The error that a call must give, or those among which devices may choose.
class legal_errors {
 public:
  legal_errors(errc first, errc second = {}, errc third = {}) noexcept
      : first_(first), second_(second), third_(third) {}

  [[nodiscard]] bool contains(errc code) const noexcept {
    return code == first_ || code == second_ || code == third_;
  }

 private:
  errc first_;
  errc second_;
  errc third_;
};

void require_no_error(const error* failure, std::source_location where);
error require_error(const error* failure, legal_errors legal, std::source_location where);

/// Ends the case unless `outcome` is a success, and gives its value.
template <class T>
T must(result<T> outcome, std::source_location where = std::source_location::current()) {
  require_no_error(outcome ? nullptr : &outcome.error(), where);
  return std::move(outcome).value();
}

/// Ends the case unless `outcome` is a failure, and checks its code.
template <class T>
void must_fail(const result<T>& outcome, legal_errors legal,
               std::source_location where = std::source_location::current()) {
  static_cast<void>(require_error(outcome ? nullptr : &outcome.error(), legal, where));
}

/// The same, giving the error.
template <class T>
error error_of(const result<T>& outcome, legal_errors legal,
               std::source_location where = std::source_location::current()) {
  return require_error(outcome ? nullptr : &outcome.error(), legal, where);
}

/// Ends the case unless `failure` carries a `T`, and gives it.
template <class T>
T attached(const error& failure, std::source_location where = std::source_location::current()) {
  const T* const found = failure.attachment<T>();
  require_no_error(found != nullptr ? nullptr : &failure, where);
  return *found;
}

/// The code of the `adverb::exception` that `action` throws, if it throws one.
template <class Action>
std::optional<errc> thrown_by(Action action) {
  try {
    action();
  } catch (const exception& thrown) {
    return thrown.error().code();
  }
  return std::nullopt;
}

void check_mentions(const error& failure, std::string_view text,
                    std::source_location where = std::source_location::current());

}  // namespace adverb::test
