#pragma once

namespace adverb::detail {

/// A base class that forbids copying and moving, for objects that other objects point to.
class pinned {
 public:
  pinned(const pinned&) = delete;
  pinned& operator=(const pinned&) = delete;
  pinned(pinned&&) = delete;
  pinned& operator=(pinned&&) = delete;

 protected:
  pinned() = default;
  ~pinned() = default;
};

}  // namespace adverb::detail
