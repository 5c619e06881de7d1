#include <adverb/verbs/detail/scratch_operation.hpp>

#include <bit>
#include <cstring>

#include "request_checks.hpp"

namespace adverb::detail {

scratch_wait::scratch_wait(const counted_ptr<queue_pair_state>& owner, const send_header& header,
                           std::uint32_t bytes) noexcept
    : owner_(owner), element_{.length = bytes} {
  write_header(entry_, header);
  invalid_ = finalize_exact(queue_pair_base::of(owner_).rules(), entry_, header,
                            {.bytes = bytes, .elements = 1});
}

bool scratch_wait::submit(bool stopped) noexcept {
  queue_pair_base& queue_pair = queue_pair_base::of(owner_);
  const post_error why_not = stopped ? post_error::stopped : invalid_;
  has_scratch_ = why_not == post_error::none ? queue_pair.provide_scratch() : result<void>{};
  if (!has_scratch_) return false;
  entry_.native.sg_list = &element_;
  entry_.awaited_by = nullptr;
  entry_.on_end = &on_end_.emplace(callback<>::to<&scratch_wait::on_end>(this));
  entry_.state = {.uses_scratch = true};
  return queue_pair.submit({&entry_, 1}, why_not);
}

void scratch_wait::on_end() noexcept {
  // Now, since the cell may be another request's by the time that the coroutine resumes.
  if (entry_.state.stage == entry_stage::succeeded) {
    std::memcpy(&fetched_, std::bit_cast<const void*>(element_.addr), sizeof fetched_);
  } else if (entry_.state.not_posted == post_error::no_scratch) {
    has_scratch_ = queue_pair_base::of(owner_).provide_scratch();
  }
  wake();
}

result<std::uint64_t> scratch_wait::outcome() const noexcept {
  if (!has_scratch_) return has_scratch_.error();
  if (entry_.state.stage == entry_stage::succeeded) return fetched_;
  return queue_pair_base::of(owner_).failure_of(entry_).error();
}

void scratch_wait::on_stop() noexcept { queue_pair_base::of(owner_).stop({&entry_, 1}); }

void scratch_wait::report(const wait_report& above) const {
  report_as(queue_pair_base::of(owner_).describe(entry_.kind()), above);
}

}  // namespace adverb::detail
