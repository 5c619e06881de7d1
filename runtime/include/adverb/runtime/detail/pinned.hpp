#pragma once

namespace adverb::detail {

/// The base of objects that others point to, which therefore neither copy nor move.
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
