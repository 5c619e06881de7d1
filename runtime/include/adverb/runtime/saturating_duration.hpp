#pragma once

#include <adverb/runtime/clock.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <concepts>
#include <functional>
#include <initializer_list>
#include <limits>
#include <optional>
#include <ratio>
#include <type_traits>
#include <utility>

namespace adverb {

// These types have their own namespace, so that argument-dependent lookup (ADL) finds none of
// adverb's functions when a user passes one of them to an unqualified call.
namespace detail::durations {

/// A `duration` that converts from any `std::chrono` unit without overflow. A value that does not
/// fit becomes `duration::max()` or `duration::min()`. Use it like a `duration`.
///
/// Options and parameters have this type because the conversion happens in the caller's code, where
/// adverb could not otherwise check it.
class saturating_duration : public duration {
 public:
  saturating_duration() = default;
  constexpr explicit saturating_duration(rep ticks) noexcept : duration(ticks) {}

  template <std::convertible_to<adverb::duration> Given>
  constexpr saturating_duration(const Given& given) : duration(saturate(given)) {}

 private:
  template <class Rep, class Period>
  static constexpr adverb::duration saturate(const std::chrono::duration<Rep, Period>& given) {
    using wide = std::common_type_t<Rep, rep>;
    constexpr rep ticks_per_unit = std::ratio_divide<Period, period>::num;
    const auto units = static_cast<wide>(given.count());
    if (units > static_cast<wide>(max().count() / ticks_per_unit)) return max();
    if constexpr (std::numeric_limits<wide>::is_signed) {
      if (units < min().count() / ticks_per_unit) return min();
    }
    return given;
  }

  /// For a user-defined type with its own conversion to `duration`.
  static constexpr adverb::duration saturate(adverb::duration given) noexcept { return given; }
};

template <class Value>
void as_optional(const std::optional<Value>&);
template <class Given>
concept optional_like = requires(const Given& given) { as_optional(given); };

/// A `std::optional<duration>` that converts without overflow, as `saturating_duration` does.
class optional_duration : public std::optional<duration> {
 public:
  optional_duration() = default;

  template <std::convertible_to<std::optional<duration>> Given>
  constexpr optional_duration(const Given& given) : optional(saturate(given)) {}

  template <class... Given>
  constexpr duration& emplace(const Given&... given) {
    return optional::emplace(saturating_duration(given...));
  }

  // The operators of `std::optional` would treat this class as a contained value rather than as an
  // optional, so two empty objects would compare unequal.
  template <std::same_as<optional_duration> Self>
  friend constexpr bool operator==(const Self& left, const Self& right) {
    return left.base() == right.base();
  }
  template <class Value>
  friend constexpr bool operator==(const optional_duration& left,
                                   const std::optional<Value>& right) {
    return left.base() == right;
  }
  template <class Value>
  friend constexpr bool operator==(const std::optional<Value>& left,
                                   const optional_duration& right) {
    return left == right.base();
  }
  template <std::same_as<optional_duration> Self>
  friend constexpr bool operator!=(const Self& left, const Self& right) {
    return left.base() != right.base();
  }
  template <class Value>
  friend constexpr bool operator!=(const optional_duration& left,
                                   const std::optional<Value>& right) {
    return left.base() != right;
  }
  template <class Value>
  friend constexpr bool operator!=(const std::optional<Value>& left,
                                   const optional_duration& right) {
    return left != right.base();
  }

 private:
  constexpr const std::optional<duration>& base() const noexcept { return *this; }

  template <class Given>
  static constexpr std::optional<duration> saturate(const Given& given) {
    if constexpr (std::convertible_to<Given, duration>) {
      return duration{saturating_duration{given}};
    } else if constexpr (optional_like<Given>) {
      return given ? saturate(*given) : std::nullopt;
    } else {
      return given;
    }
  }
};

/// True if `Types` has both `duration` and `saturating_duration`, and no other type.
template <class... Types>
concept mixed =
    (std::same_as<Types, duration> || ...) && (std::same_as<Types, saturating_duration> || ...) &&
    ((std::same_as<Types, duration> || std::same_as<Types, saturating_duration>) && ...);

}  // namespace detail::durations

using detail::durations::optional_duration;
using detail::durations::saturating_duration;

}  // namespace adverb

// `std::min(options.timeout, time_left)` must compile, as it does for two plain durations. The
// standard templates deduce one type from all their arguments, and a qualified call looks only in
// `std`, so these overloads have to be in `std`. They return what the standard ones would.
namespace std {

template <class Left, class Right>
  requires adverb::detail::durations::mixed<Left, Right>
constexpr const adverb::duration& min(const Left& left, const Right& right) {
  return std::min<adverb::duration, less<>>(left, right, {});
}

template <class Left, class Right>
  requires adverb::detail::durations::mixed<Left, Right>
constexpr const adverb::duration& max(const Left& left, const Right& right) {
  return std::max<adverb::duration, less<>>(left, right, {});
}

template <class Value, class Low, class High>
  requires adverb::detail::durations::mixed<Value, Low, High>
constexpr const adverb::duration& clamp(const Value& value, const Low& low, const High& high) {
  return std::clamp<adverb::duration, less<>>(value, low, high, {});
}

constexpr adverb::duration min(initializer_list<adverb::duration> all) {
  return std::min(all, less<>{});
}

constexpr adverb::duration max(initializer_list<adverb::duration> all) {
  return std::max(all, less<>{});
}

}  // namespace std

// Each type is formatted like its base class, provided that the program has a formatter for the
// base class.
template <class Char>
struct fmt::formatter<adverb::saturating_duration, Char> : fmt::formatter<adverb::duration, Char> {
};

template <class Char>
struct fmt::formatter<adverb::optional_duration, Char>
    : fmt::formatter<std::optional<adverb::duration>, Char> {};

#ifdef __cpp_lib_format
template <class Char>
struct std::formatter<adverb::saturating_duration, Char> : std::formatter<adverb::duration, Char> {
};
#endif
