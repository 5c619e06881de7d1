#pragma once

namespace adverb::detail {

/// A `T` that is never destroyed. An object in static storage goes after its thread's own, and may
/// still need them.
template <class T>
union lasting {
  lasting() : value() {}
  lasting(lasting&&) = delete;
  ~lasting() {}  // NOLINT(modernize-use-equals-default): that would be deleted.

  T& operator*() noexcept { return value; }
  T* operator->() noexcept { return &value; }

  T value;
};

}  // namespace adverb::detail
