#include "frame_stream.hpp"

#include <adverb/verbs/detail/opcodes.hpp>

#include <algorithm>
#include <bit>
#include <cstring>

namespace adverb::detail::builtin {
namespace {

constexpr std::uint32_t bytes_per_pump = 1U << 20U;
constexpr int calls_per_pump = 8;

using vectors = std::array<iovec, most_elements + 1>;

/// One for all of a thread's connections, since each leaves it empty.
std::span<std::byte> read_buffer() {
  thread_local std::array<std::byte, batch_bytes> buffer;
  return buffer;
}

}  // namespace

result<pump_result> frame_reader::pump(byte_link& link, frame_sink& sink) {
  std::size_t total = 0;
  for (int call = 0; call < calls_per_pump && total < bytes_per_pump; ++call) {
    const std::uint32_t direct =
        payload_.remaining() > largest_copied_payload ? payload_.remaining() : 0;
    // Large payloads tend to come in a row, and only the next header is wanted in the buffer then.
    const auto buffer = read_buffer().first(direct > 0 ? largest_copied_payload : batch_bytes);
    vectors into;
    iovec* const last = direct > 0 ? payload_.describe(into.data(), direct) : into.data();
    *last = {buffer.data(), buffer.size()};
    const result<std::size_t> count =
        payload_.touch([&] { return link.read({into.data(), last + 1}); });
    if (!count) return count.error();
    if (*count == 0) return pump_result::all;
    total += *count;
    bytes_read_ += *count;

    const std::size_t placed = std::min<std::size_t>(*count, direct);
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

void frame_writer::write_preamble(std::span<const std::byte> bytes) {
  std::ranges::copy(bytes, extend(bytes.size()));
}

result<pump_result> frame_writer::pump(byte_link& link, frame_source& source) {
  std::size_t total = 0;
  for (int call = 0; call < calls_per_pump && total < bytes_per_pump; ++call) {
    if (has_room()) source.fill(*this);
    const bool is_all = has_room();
    const std::size_t unwritten = staged_size_ - written_;
    if (unwritten == 0 && payload_.remaining() == 0) return pump_result::all;
    vectors from;
    from[0] = {staged_.data() + written_, unwritten};
    iovec* const end = is_all ? &from[1] : payload_.describe(&from[1], bytes_per_pump);
    const result<std::size_t> count =
        payload_.touch([&] { return link.write({from.data(), end}); });
    if (!count) return count.error();
    if (*count == 0) return pump_result::all;
    total += *count;

    written_ += std::min(*count, unwritten);
    if (written_ == staged_size_) written_ = staged_size_ = 0;
    if (is_all && staged_size_ == 0) return pump_result::all;
    if (*count > unwritten) {
      payload_.skip(*count - unwritten);
      if (payload_.remaining() == 0) source.on_frame_taken();
    }
  }
  return pump_result::budget_spent;
}

void frame_writer::grow() { staged_.resize(std::bit_ceil(staged_size_)); }

}  // namespace adverb::detail::builtin
