#include "support/pattern.hpp"

#include <algorithm>
#include <cstring>
#include <random>

namespace adverb::test {
namespace {

constexpr std::size_t period = 8191;

/// One period. Copying and comparing whole periods keeps megabytes quick under emulation.
std::span<const std::byte> period_for(std::size_t seed) {
  static const std::vector<std::byte> twice = [] {
    std::vector<std::byte> bytes(2 * period);
    std::minstd_rand random;
    for (std::size_t i = 0; i < period; ++i) {
      bytes[i] = bytes[period + i] = static_cast<std::byte>(1 + (random() % 255));
    }
    return bytes;
  }();
  return std::span{twice}.subspan(seed % period, period);
}

}  // namespace

void fill(std::span<std::byte> bytes, std::size_t seed) {
  for (std::size_t at = 0; at < bytes.size(); at += period) {
    std::memcpy(&bytes[at], period_for(seed).data(), std::min(period, bytes.size() - at));
  }
}

bool holds(std::span<const std::byte> bytes, std::size_t seed) {
  for (std::size_t at = 0; at < bytes.size(); at += period) {
    const std::size_t length = std::min(period, bytes.size() - at);
    if (!same(bytes.subspan(at, length), period_for(seed).first(length))) return false;
  }
  return true;
}

std::vector<std::byte> pattern(std::size_t size, std::size_t seed) {
  std::vector<std::byte> bytes(size);
  fill(bytes, seed);
  return bytes;
}

bool is_zero(std::span<const std::byte> bytes) {
  return bytes.empty() ||
         (bytes[0] == std::byte{} && same(bytes.first(bytes.size() - 1), bytes.subspan(1)));
}

bool same(std::span<const std::byte> left, std::span<const std::byte> right) {
  return left.size() == right.size() &&
         (left.empty() || std::memcmp(left.data(), right.data(), left.size()) == 0);
}

}  // namespace adverb::test
