#include "target.hpp"

namespace adverb::fuzz {

std::vector<target> all_targets() {
  std::vector<target> all;
  for (const auto group :
       {foreign_targets, link_targets, channel_targets, transfer_targets, value_targets}) {
    std::ranges::move(group(), std::back_inserter(all));
  }
  return all;
}

std::vector<input> pieces_of(input bytes) {
  std::vector<input> pieces;
  for (std::size_t end = 0; (end = text_of(bytes).find("~~")) != std::string_view::npos;) {
    pieces.push_back(bytes.first(end));
    bytes = bytes.subspan(end + 2);
  }
  pieces.push_back(bytes);
  return pieces;
}

}  // namespace adverb::fuzz
