#pragma once

#include <vector>

#include "trial.hpp"

namespace adverb::test {

/// What was sent in one direction of a connection, against which each arrival is checked.
class message_log {
 public:
  explicit message_log(trial& run) noexcept : run_(run) {}

  /// Writes the next message into `bytes`, and gives its number. Send them in that order.
  std::size_t compose(std::span<std::byte> bytes);
  template <class T>
  void settle(std::size_t number, const result<T>& outcome) noexcept {
    if (outcome) entries_[number].outcome = fate::sent;
    if (outcome == errc::timed_out) entries_[number].outcome = fate::withdrawn;
  }
  /// Checks that it is whole, and later than those before it.
  void arrived(std::span<const std::byte> bytes);
  /// Checks that nothing is missing, up to the last arrival unless `all_must_arrive`.
  void close(bool all_must_arrive) const;

  /// A shorter message has no room for its number.
  static constexpr std::size_t shortest = sizeof(std::uint32_t);

 private:
  enum class fate : std::uint8_t { unknown, sent, withdrawn };

  struct entry {
    std::size_t size;
    fate outcome = fate::unknown;
    bool arrived = false;
  };

  trial& run_;
  std::vector<entry> entries_;
  std::size_t next_ = 0;
};

}  // namespace adverb::test
