#include "packet_sizer.hpp"

#include <adverb/runtime/detail/scheduler.hpp>
#include <adverb/runtime/internal/rare_state.hpp>

#include <chrono>

namespace adverb::detail {

void packet_sizer::open(bool elastic, std::uint32_t fixed_bytes) noexcept {
  elastic_ = elastic;
  buffers_ = memory_.base();
  packet_bytes_ = elastic ? smallest_class_bytes : fixed_bytes;
}

void packet_sizer::on_packet_full(bool stalled) noexcept {
  if (!elastic_) return;
  if (!estimator_.is_probing()) {
    estimator_.begin_probe(bytes_delivered());
    probe_ = packets_sent_;
  }
  if (wanted_ > 0) return;
  // A larger message now and then is not worth a registration at both ends.
  constexpr std::uint32_t full_packets_per_second = 64;
  const time_point time = scheduler::current().recent_time;
  if (time - counting_since_ > std::chrono::seconds{1}) {
    counting_since_ = time;
    full_packets_ = 0;
  }
  if (stalled || ++full_packets_ >= full_packets_per_second) ask_for_window();
}

void packet_sizer::adapt(size_class posted, bool stalled) noexcept {
  if (const size_class size = std::min(posted, wanted_); size > buffers_->size()) {
    growth_.request(size);
  }
  if (estimator_.is_probing() && packets_delivered_ >= probe_) {
    estimator_.end_probe(bytes_delivered(), stalled && wanted_ > 0);
    if (wanted_ > 0) ask_for_window();
  }
  choose_packet_bytes();
}

void packet_sizer::on_grown(const counted_ptr<packet_buffers>& larger) noexcept {
  note_rare_state("window grown");
  buffers_ = larger;
  choose_packet_bytes();
}

void packet_sizer::ask_for_window() noexcept {
  // Asking for much more than the last request brought would only waste the peer's memory.
  constexpr int first_step = 4;
  const int limit =
      std::min<int>(std::max(first_step, buffers_->size() + 2), memory_.largest_size());
  while (wanted_ < limit && bytes_of(wanted_) < estimator_.window() / bulk_packets) ++wanted_;
  if (wanted_ > 0) quiet_.watch(std::uint64_t{2} * bytes_of(wanted_));
}

void packet_sizer::choose_packet_bytes() noexcept {
  packet_bytes_ = static_cast<std::uint32_t>(
      std::min<std::uint64_t>(bytes_of(buffers_->size()), estimator_.window() / bulk_packets));
}

void packet_sizer::shrink() noexcept {
  note_rare_state("window shrunk");
  wanted_ = 0;
  growth_.cancel();
  buffers_ = memory_.base();
  estimator_ = {};
  choose_packet_bytes();
  on_shrink_();
}

}  // namespace adverb::detail
