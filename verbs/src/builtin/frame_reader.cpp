#include "frame_reader.hpp"

#include <adverb/verbs/detail/opcodes.hpp>

#include <algorithm>
#include <cstring>

namespace adverb::detail::builtin {
namespace {

/// Enough for a few small frames, and the header of the next large one.
constexpr std::size_t short_read_bytes = 1024;

}  // namespace

result<pump_result> frame_reader::pump(byte_link& link, frame_sink& sink) {
  std::size_t total = 0;
  for (int call = 0; call < calls_per_pump && total < bytes_per_pump; ++call) {
    const std::uint32_t direct = payload_.remaining() > short_read_bytes ? payload_.remaining() : 0;
    const auto buffer = buffer_.bytes().first(expects_large_ ? short_read_bytes : buffer_bytes);
    std::array<iovec, most_elements + 1> into;
    iovec* const last = direct > 0 ? payload_.describe(into.data(), direct) : into.data();
    *last = {buffer.data(), buffer.size()};
    const result<std::size_t> count =
        payload_.touch([&] { return link.read({into.data(), last + 1}); });
    if (!count) return count.error();
    if (*count == 0) return pump_result::all;
    total += *count;
    bytes_read_ += *count;

    const std::size_t placed = std::min<std::size_t>(*count, direct);
    // Until `parse` meets the next large payload.
    if (*count - placed == buffer.size()) expects_large_ = false;
    if (placed > 0) payload_.skip(placed);
    if (placed > 0 && payload_.remaining() == 0 && !sink.on_payload(header_))
      return pump_result::all;
    if (!parse(buffer.first(*count - placed), sink) || link.drained()) return pump_result::all;
  }
  return pump_result::budget_spent;
}

bool frame_reader::parse(std::span<const std::byte> bytes, frame_sink& sink) noexcept {
  while (!bytes.empty()) {
    if (payload_.remaining() == 0) {
      const std::byte* const wire = take_header(bytes);
      if (wire == nullptr) break;
      const link_counters counters = header_.decode(
          std::span<const std::byte, frame_header::wire_size>{wire, frame_header::wire_size});
      const bool accepted = sink.on_header(header_, counters, payload_);
      if (carries_one_sided_data(header_.kind)) one_sided_begun_ += payload_.remaining();
      if (payload_.remaining() >= least_large_) expects_large_ = true;
      if (!accepted) return false;
    }
    const std::size_t taken = std::min<std::size_t>(bytes.size(), payload_.remaining());
    if (taken > 0) payload_.fill_from(bytes.first(taken));
    bytes = bytes.subspan(taken);
    if (payload_.remaining() == 0 && !sink.on_payload(header_)) return false;
  }
  return true;
}

const std::byte* frame_reader::take_header(std::span<const std::byte>& bytes) noexcept {
  if (partial_size_ == 0 && bytes.size() >= frame_header::wire_size) [[likely]] {
    return std::exchange(bytes, bytes.subspan(frame_header::wire_size)).data();
  }
  const std::size_t taken = std::min(bytes.size(), partial_header_.size() - partial_size_);
  std::memcpy(&partial_header_[partial_size_], bytes.data(), taken);
  bytes = bytes.subspan(taken);
  partial_size_ = (partial_size_ + taken) % partial_header_.size();
  return partial_size_ == 0 ? partial_header_.data() : nullptr;
}

}  // namespace adverb::detail::builtin
