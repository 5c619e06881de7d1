#pragma once

#include <adverb/runtime/result.hpp>

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace adverb::detail {

inline result<void> check_version(std::string_view protocol, std::byte told, std::uint8_t own) {
  if (told == std::byte{own}) return {};
  return error{errc::unsupported}.with_cause("the peer speaks version {} of {}, and this end {}",
                                             std::to_integer<int>(told), protocol, own);
}

}  // namespace adverb::detail
