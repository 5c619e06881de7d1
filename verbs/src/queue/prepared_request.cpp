#include <adverb/verbs/prepared_request.hpp>

#include <algorithm>
#include <iterator>

#include "queue_pair_state.hpp"
#include "request_checks.hpp"
#include "request_errors.hpp"

namespace adverb {
namespace detail {

void throw_in_flight() {
  throw exception{error{errc::invalid_state, "change a request"}.with_cause("it is in flight")};
}

void throw_bad_index(std::size_t index, std::size_t size) {
  throw exception{
      error{errc::out_of_range, "look into a request"}.with_cause("index {} of {}", index, size)};
}

void bind_element(const request_rules& rules, opcode kind, registered_slice slice, ibv_sge& element,
                  element_source& source) noexcept {
  source = {.hold = buffer_hold{origin_of(slice).cell},
            .problem = bind(rules, kind, slice, element),
            .bars_cpu = !slice.cpu_accessible(),
            .cpu_readable_bytes = slice.cpu_accessible() ? slice.size() : 0};
  // Here, since the SGE's length has only 32 bits.
  if (source.problem == post_error::none && slice.size() > rules.limits.max_message_bytes) {
    source.problem = post_error::too_long;
  }
}

template <class Entry>
prepared_state<Entry>::prepared_state(counted_ptr<queue_pair_state> queue_pair, opcode kind,
                                      std::span<const registered_slice> slices)
    : prepared_base(std::move(queue_pair)), entries(1), steps(1) {
  const request_rules& rules = owner_->rules();
  prepared_step& step = steps.front();
  step.elements.resize(slices.size());
  step.sources.resize(slices.size());
  step.compacted.resize(std::max<std::size_t>(slices.size(), 1));
  for (std::size_t i = 0; i < slices.size(); ++i) {
    bind_element(rules, kind, slices[i], step.elements[i], step.sources[i]);
  }
  entries.front().native.sg_list = step.elements.data();
  entries.front().native.num_sge = static_cast<int>(slices.size());
  set_run_length(1);
}

template <class Entry>
prepared_state<Entry>::~prepared_state() {
  expects(!awaited, "a request must outlive the await on it");
  if (!in_flight()) return;
  owner_->status().abort(error{errc::disconnected}.with_cause(
      "the connection was ended because a request was destroyed in flight"));
}

template <class Entry>
void prepared_state<Entry>::set_run_length(std::size_t count) noexcept {
  last_entry_ = &entries[count - 1];
  last_step_ = &steps[count - 1];
  last_state_ = &last_entry_->state;
}

template <class Entry>
void prepared_state<Entry>::append(prepared_state& other) {
  if (other.in_flight() || awaited || other.awaited) throw_in_flight();
  begin_edit();
  if (&other == this || other.owner_ != owner_) {
    throw exception{error{errc::invalid_argument, "append a request"}.with_cause(
        "it must be another request of the same queue pair")};
  }
  const std::size_t run_length = run().size();
  std::ranges::copy(other.entries, std::back_inserter(entries));
  std::ranges::move(other.steps, std::back_inserter(steps));
  set_run_length(run_length);
  post_count = static_cast<std::uint32_t>(entries.size());
}

template <class Entry>
void prepared_state<Entry>::set_post_count(std::size_t count) {
  begin_edit();
  if (count == 0 || count > entries.size()) {
    throw exception{error{errc::out_of_range, "set a request's post count"}.with_cause(
        "{} is not from 1 to {}", count, entries.size())};
  }
  post_count = static_cast<std::uint32_t>(count);
}

template <class Entry>
post_error prepared_state<Entry>::check_step(std::size_t index) noexcept {
  const request_rules& rules = owner_->rules();
  Entry& entry = entries[index];
  prepared_step& step = steps[index];
  list_summary list;
  for (std::size_t i = 0; i < step.elements.size(); ++i) {
    const std::uint32_t length = step.elements[i].length;
    if (step.sources[i].problem != post_error::none) return step.sources[i].problem;
    list = {list.bytes + length, list.elements + (length > 0 ? 1 : 0),
            list.cpu_readable && length <= step.sources[i].cpu_readable_bytes,
            list.bars_cpu || (length > 0 && step.sources[i].bars_cpu)};
  }
  entry.native.sg_list = step.elements.data();
  if (list.elements != step.elements.size() || list.elements == 0) {
    step.compacted.front() = {};
    std::ranges::copy_if(step.elements, step.compacted.begin(),
                         [](const ibv_sge& element) { return element.length > 0; });
    entry.native.sg_list = step.compacted.data();
  }

  if constexpr (Entry::is_send) {
    if (step.window && !step.window->valid()) return post_error::invalid_remote_slice;
    const post_error found = finalize(rules, entry, step.flags, list);
    step.sent = {.opcode_and_status = pack(entry.kind()),
                 .byte_length = static_cast<std::uint32_t>(list.bytes),
                 .queue_pair_number = owner_->number()};
    step.native_flags = entry.native.send_flags;
    step.may_stall = needs_receive(entry.kind());
    step.fetches = is_fetch(entry.kind());
    const bool overflows = step.window && step.window->size() < list.bytes;
    return found == post_error::none && overflows ? post_error::lengths_differ : found;
  } else {
    return finalize(rules, entry, list);
  }
}

template <class Entry>
result<void> prepared_state<Entry>::post(bool stopped) noexcept {
  if (!stopped && try_repeat(nullptr, scheduler::of_this_thread())) {
    outcome_owed = true;
    return {};
  }
  if (in_flight() || awaited) {
    return owner_->status().with_context(
        error{errc::invalid_state}.with_cause("the request is in flight"),
        phrase_for(entries.front().kind()));
  }
  set_run_length(post_count);
  post_error why_not = stopped ? post_error::stopped : post_error::none;
  for (std::size_t i = 0; i < post_count; ++i) {
    if (why_not == post_error::none) why_not = check_step(i);
    entries[i].state = {};
    entries[i].awaited_by = nullptr;
  }
  outcome_owed = owner_->submit(run(), why_not);
  repeatable_ = outcome_owed && post_count == 1;
  if (!outcome_owed) return first_failure().error();
  return {};
}

template <class Entry>
result<void> prepared_state<Entry>::check_awaitable() const {
  if (outcome_owed && !awaited) return {};
  return error{errc::invalid_state, "wait for a completion"}.with_cause(
      awaited ? "another coroutine is waiting for it" : "post() must come first");
}

template <class Entry>
std::optional<work_completion> prepared_state<Entry>::completion_of(
    std::size_t index) const noexcept {
  const Entry& entry = entries[index];
  if (&entry > last_entry_ || entry.state.stage != entry_stage::succeeded) return std::nullopt;
  return completion_of(entry, steps[index]);
}

template <class Entry>
result<work_completion> prepared_state<Entry>::first_failure() const {
  std::size_t index = 0;
  while (entries[index].state.stage == entry_stage::succeeded) ++index;
  return queue_pair().failure_of(entries[index], steps[index].id);
}

template class prepared_state<send_entry>;
template class prepared_state<receive_entry>;

}  // namespace detail

namespace {

void require_of_opcode(bool has_it, opcode kind, std::string_view member) {
  if (has_it) return;
  throw exception{error{errc::invalid_argument, "look into a request"}.with_cause(
      "a {} has no {}", to_string(kind), member)};
}

}  // namespace

void send_work_request::set_flags(send_flags flags) const {
  chain().begin_edit();
  step().flags = flags;
}

rdma_target send_work_request::rdma() const {
  require_of_opcode(detail::is_one_sided(opcode()), opcode(), "remote memory");
  auto& remote = entry().native.wr;
  if (detail::is_atomic(opcode())) {
    return {chain(), remote.atomic.remote_addr, remote.atomic.rkey, step().window};
  }
  return {chain(), remote.rdma.remote_addr, remote.rdma.rkey, step().window};
}

std::optional<std::uint32_t> send_work_request::immediate() const noexcept {
  if (!detail::has_immediate(opcode())) return std::nullopt;
  return ntohl(entry().native.imm_data);
}

void send_work_request::set_immediate(std::optional<std::uint32_t> immediate) const {
  require_of_opcode(!detail::is_fetch(opcode()), opcode(), "immediate");
  const auto write = immediate ? adverb::opcode::write_with_immediate : adverb::opcode::write;
  const auto send = immediate ? adverb::opcode::send_with_immediate : adverb::opcode::send;
  detail::send_entry& changed = edit();
  changed.native.opcode = static_cast<ibv_wr_opcode>(detail::is_one_sided(opcode()) ? write : send);
  changed.native.imm_data = htonl(immediate.value_or(0));
}

std::optional<std::uint32_t> send_work_request::invalidated_key() const noexcept {
  if (opcode() != adverb::opcode::send_with_invalidate) return std::nullopt;
  return entry().native.invalidate_rkey;
}

void send_work_request::set_invalidated_key(std::optional<std::uint32_t> key) const {
  require_of_opcode(!detail::is_one_sided(opcode()), opcode(), "key to invalidate");
  ibv_send_wr& native = edit().native;
  native.opcode = key ? IBV_WR_SEND_WITH_INV : IBV_WR_SEND;
  native.invalidate_rkey = key.value_or(0);
}

void send_work_request::set_addend(std::uint64_t addend) const {
  require_of_opcode(opcode() == adverb::opcode::fetch_add, opcode(), "addend");
  edit().native.wr.atomic.compare_add = addend;
}

void send_work_request::set_compare_swap(std::uint64_t expected, std::uint64_t desired) const {
  require_of_opcode(opcode() == adverb::opcode::compare_swap, opcode(),
                    "values to compare and swap");
  edit().native.wr.atomic.compare_add = expected;
  edit().native.wr.atomic.swap = desired;
}

}  // namespace adverb
