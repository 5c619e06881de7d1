#pragma once

#include <adverb/runtime/detail/pinned.hpp>

#include <array>
#include <cstddef>
#include <new>

namespace adverb::detail {

/// A `T` in static or thread storage whose destructor never runs, because a reactor in static
/// storage may still need it. While it is not in use it must own no heap memory, which would leak
/// when a plug-in is unloaded.
template <class T>
class never_destroyed : pinned {
 public:
  never_destroyed() { new (storage_.data()) T; }

  T& operator*() noexcept { return *operator->(); }
  T* operator->() noexcept { return std::launder(reinterpret_cast<T*>(storage_.data())); }

 private:
  alignas(T) std::array<std::byte, sizeof(T)> storage_;
};

}  // namespace adverb::detail
