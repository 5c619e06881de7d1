#include "message_log.hpp"

#include <cstring>

#include "support/pattern.hpp"

namespace adverb::test {

std::size_t message_log::compose(std::span<std::byte> bytes) {
  const auto number = static_cast<std::uint32_t>(entries_.size());
  entries_.push_back({bytes.size()});
  std::memcpy(bytes.data(), &number, sizeof number);
  fill(bytes.subspan(shortest), number);
  return number;
}

void message_log::arrived(std::span<const std::byte> bytes) {
  std::uint32_t number = UINT32_MAX;
  if (bytes.size() >= shortest) std::memcpy(&number, bytes.data(), sizeof number);
  const bool whole = number < entries_.size() && entries_[number].size == bytes.size() &&
                     holds(bytes.subspan(shortest), number);
  run_.check(whole, "a message arrives whole");
  if (!whole) return;
  run_.check(number >= next_, "messages arrive once and in order");
  entries_[number].arrived = true;
  next_ = number + 1;
}

void message_log::close(bool all_must_arrive) const {
  for (std::size_t i = 0; i < entries_.size(); ++i) {
    const entry& one = entries_[i];
    if (one.outcome == fate::withdrawn)
      run_.check(!one.arrived, "a cancelled message never arrives");
    if (one.outcome == fate::sent && (all_must_arrive || i < next_))
      run_.check(one.arrived, "no message is lost");
  }
}

}  // namespace adverb::test
