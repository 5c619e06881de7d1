#include "frame_writer.hpp"

#include <adverb/verbs/detail/opcodes.hpp>

#include <algorithm>
#include <array>

namespace adverb::detail::builtin {

void frame_writer::write_preamble(std::span<const std::byte> bytes) {
  keep_rest();
  std::ranges::copy(bytes, extend(bytes.size()));
}

void frame_writer::gather(frame_kind kind, memory_cursor payload) {
  gathered_.borrow();
  gathered_.data()[gathered_count_++] = {payload, staged_size_, kind};
  gathered_bytes_ += payload.remaining();
  // Acknowledgements, and the frames of the queue pair's other half, wait for the whole batch.
  if (gathered_count_ == most_gathered || gathered_bytes_ >= bytes_per_pump) staged_limit_ = 0;
}

result<pump_result> frame_writer::pump(byte_link& link, frame_source& source) {
  result<pump_result> outcome = write_batches(link, source);
  if (staged_size_ > 0 && staged_ != kept_.data()) keep_rest();
  return outcome;
}

void frame_writer::keep_rest() {
  kept_.borrow();
  std::copy(staged_ + written_, staged_ + staged_size_, kept_.data() + written_);
  staged_ = kept_.data();
}

inline result<pump_result> frame_writer::write_batches(byte_link& link, frame_source& source) {
  std::size_t total = 0;
  for (int call = 0; call < calls_per_pump && total < bytes_per_pump; ++call) {
    if (staged_size_ == 0) staged_ = staging_.bytes().data();
    if (has_room()) source.fill(*this);
    if (staged_size_ == 0) return pump_result::all;
    const bool is_all = has_room() && gathered_count_ == 0;
    const result<std::size_t> count =
        first_gathered_ == gathered_count_ ? write_staged(link) : write_gathered(link, source);
    if (!count) return count.error();
    if (*count == 0) return pump_result::all;
    total += *count;
    if (written_ < staged_size_ || first_gathered_ < gathered_count_) continue;
    end_batch();
    if (is_all) return pump_result::all;
  }
  return pump_result::budget_spent;
}

inline result<std::size_t> frame_writer::write_staged(byte_link& link) {
  iovec rest{staged_ + written_, staged_size_ - written_};
  result<std::size_t> count = link.write({&rest, 1});
  if (count) written_ += static_cast<std::uint32_t>(*count);
  return count;
}

result<std::size_t> frame_writer::write_gathered(byte_link& link, frame_source& source) {
  // Enough for a whole batch, unless its scatter/gather lists are long.
  std::array<iovec, (3 * most_gathered) + most_elements + 2> vectors;
  iovec* end = vectors.data();
  std::uint32_t position = written_;
  const auto describe_staged = [&](std::uint32_t up_to) {
    if (up_to > position) *end++ = {staged_ + position, up_to - position};
    position = up_to;
  };
  bool for_peer = false;
  bool whole = true;
  for (const gathered_payload& each : unfinished()) {
    describe_staged(each.position);
    end = each.rest.describe(end, bytes_per_pump);
    for_peer = for_peer || each.kind == frame_kind::read_response;
    whole = each.rest.remaining() <= bytes_per_pump && end <= &vectors[3UL * most_gathered];
    if (!whole) break;
  }
  if (whole) describe_staged(staged_size_);

  result<std::size_t> count = [&] {
    [[maybe_unused]] const device_access marked{for_peer};
    return link.write({vectors.data(), end});
  }();
  if (!count) return count;

  auto left = static_cast<std::uint32_t>(*count);
  while (first_gathered_ < gathered_count_) {
    gathered_payload& oldest = gathered_.data()[first_gathered_];
    const std::uint32_t staged = std::min(left, oldest.position - written_);
    const std::uint32_t gathered = std::min(left - staged, oldest.rest.remaining());
    written_ += staged;
    left -= staged + gathered;
    oldest.rest.skip(gathered);
    if (carries_one_sided_data(oldest.kind)) one_sided_bytes_ += gathered;
    if (oldest.rest.remaining() > 0) break;
    ++first_gathered_;
    source.on_payload_written(oldest.kind);
  }
  written_ += left;
  return count;
}

inline void frame_writer::end_batch() noexcept {
  written_ = staged_size_ = 0;
  if (gathered_count_ > 0) {
    first_gathered_ = gathered_count_ = gathered_bytes_ = 0;
    staged_limit_ = most_staged;
    gathered_.give_back();
  }
  kept_.give_back();
}

}  // namespace adverb::detail::builtin
