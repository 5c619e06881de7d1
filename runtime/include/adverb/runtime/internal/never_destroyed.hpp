#pragma once

namespace adverb::detail {

/// A `T` that is never destroyed. An object in static storage goes after its thread's own, and may
/// still need them.
template <class T>
union never_destroyed {
  never_destroyed() : value() {}
  never_destroyed(never_destroyed&&) = delete;
  ~never_destroyed() {}  // NOLINT(modernize-use-equals-default): that would be deleted.

  T& operator*() noexcept { return value; }
  T* operator->() noexcept { return &value; }

  T value;
};

}  // namespace adverb::detail
