#include "lease_token.hpp"

#include <algorithm>

#include "wire_fields.hpp"

namespace adverb::detail::transfers {
namespace {

constexpr std::string_view token_magic = "ADVL";
constexpr std::uint8_t token_version = 1;
constexpr std::size_t range_bytes = 16;

}  // namespace

std::vector<std::byte> lease_token::encode(const lease_identity& identity,
                                           std::vector<byte_range> ranges, layering layers) {
  std::erase_if(ranges, [](const byte_range& each) { return each.length == 0; });
  std::ranges::sort(ranges, {}, &byte_range::offset);
  std::vector<std::byte> wire;
  field_writer add{wire};
  add(token_magic, token_version, identity.allowed, std::uint16_t{0}, identity.run,
      identity.segment, identity.serial, layers.count, layers.stride);
  for (auto next = ranges.begin(); next != ranges.end();) {
    const std::uint64_t start = next->offset;
    std::uint64_t end = start;
    for (; next != ranges.end() && next->offset <= end; ++next) {
      end = std::max(end, next->offset + next->length);
    }
    add(start, end - start);
  }
  return wire;
}

result<lease_token> lease_token::decode(std::span<const std::byte> wire) {
  field_reader take{wire};
  const std::string_view magic = take.text(token_magic.size());
  lease_token taken;
  std::uint8_t version = 0;
  std::uint16_t unused = 0;
  take(version, taken.identity.allowed, unused, taken.identity.run, taken.identity.segment,
       taken.identity.serial, taken.layers_.count, taken.layers_.stride);
  taken.ranges_ = take.rest();
  if (!take.good() || magic != token_magic || version != token_version ||
      taken.identity.serial == 0 || taken.layers_.count > max_layers ||
      taken.ranges_.size() % range_bytes != 0) {
    return error{errc::invalid_argument}.with_cause("these {} bytes are not a lease's token",
                                                    wire.size());
  }
  return taken;
}

byte_range lease_token::range_at(std::size_t index) const noexcept {
  const auto wire = ranges_.subspan(index * range_bytes).first<range_bytes>();
  byte_range range;
  get<0>(wire, range.offset);
  get<8>(wire, range.length);
  return range;
}

std::uint64_t lease_token::lent_from(std::uint64_t offset) const noexcept {
  std::size_t count = ranges_.size() / range_bytes;
  if (count == 0 || offset < range_at(0).offset) return 0;
  if (layers_.stride != 0) {
    const std::uint64_t layer = (offset - range_at(0).offset) / layers_.stride;
    if (layer >= layers_.count) return 0;
    offset -= layer * layers_.stride;
  }
  // Finds the last range that starts no later.
  std::size_t first = 0;
  while (count > 1) {
    const std::size_t half = count / 2;
    if (range_at(first + half).offset <= offset) first += half;
    count -= half;
  }
  const byte_range lent = range_at(first);
  return lent.length - std::min(lent.length, offset - lent.offset);
}

std::optional<std::uint64_t> lease_token::first_outside(byte_range wanted) const noexcept {
  while (wanted.length > 0) {
    const std::uint64_t lent = std::min(wanted.length, lent_from(wanted.offset));
    if (lent == 0) return wanted.offset;
    wanted = {wanted.offset + lent, wanted.length - lent};
  }
  return std::nullopt;
}

}  // namespace adverb::detail::transfers
