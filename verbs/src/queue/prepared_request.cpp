#include <adverb/verbs/prepared_request.hpp>

#include <algorithm>
#include <iterator>
#include <type_traits>

#include "queue_pair_state.hpp"
#include "request_errors.hpp"

namespace adverb {
namespace detail {

void throw_in_flight() {
  throw exception{error{errc::invalid_state, "change a request"}.with_cause("it is in flight")};
}

void throw_bad_index(std::size_t index, std::size_t size) {
  throw exception{error{errc::out_of_range, "look into a request"}.with_cause(
      fmt::format("index {} of {}", index, size))};
}

void bind_element(const request_rules& rules, opcode kind, registered_slice slice, ibv_sge& element,
                  element_source& source) noexcept {
  source = {.hold = buffer_hold{origin_of(slice).cell},
            .problem = bind(rules, kind, slice, element),
            .cpu_readable_bytes = cpu_can_read(slice) ? slice.size() : 0};
}

template <class Entry>
prepared_state<Entry>::prepared_state(counted_ptr<queue_pair_state> queue_pair,
                                      const request_rules& its_rules, opcode kind,
                                      std::span<const registered_slice> slices)
    : owner(std::move(queue_pair)), rules(its_rules), entries(1), steps(1) {
  prepared_step& step = steps.front();
  step.elements.resize(slices.size());
  step.sources.resize(slices.size());
  step.compacted.resize(std::max<std::size_t>(slices.size(), 1));
  for (std::size_t i = 0; i < slices.size(); ++i) {
    bind_element(rules, kind, slices[i], step.elements[i], step.sources[i]);
  }
  entries.front().native.sg_list = step.elements.data();
  entries.front().native.num_sge = static_cast<int>(slices.size());
}

template <class Entry>
prepared_state<Entry>::~prepared_state() {
  expects(!awaited, "a request must outlive the await on it");
  if (!work.in_flight) return;
  owner->end(error{errc::disconnected}.with_cause(
      "the connection was ended because a request was destroyed in flight"));
}

template <class Entry>
void prepared_state<Entry>::append(prepared_state& other) {
  if (work.in_flight || other.work.in_flight || awaited || other.awaited) throw_in_flight();
  if (&other == this || other.owner != owner) {
    throw exception{error{errc::invalid_argument, "append a request"}.with_cause(
        "it must be another request of the same queue pair")};
  }
  std::ranges::copy(other.entries, std::back_inserter(entries));
  std::ranges::move(other.steps, std::back_inserter(steps));
  post_count = static_cast<std::uint32_t>(entries.size());
}

template <class Entry>
void prepared_state<Entry>::set_post_count(std::size_t count) {
  throw_if_in_flight();
  if (count == 0 || count > entries.size()) {
    throw exception{error{errc::out_of_range, "set a request's post count"}.with_cause(
        fmt::format("{} is not from 1 to {}", count, entries.size()))};
  }
  post_count = static_cast<std::uint32_t>(count);
}

template <class Entry>
refusal prepared_state<Entry>::seal_step(std::size_t index) noexcept {
  Entry& entry = entries[index];
  prepared_step& step = steps[index];
  list_summary list;
  for (std::size_t i = 0; i < step.elements.size(); ++i) {
    const std::uint32_t length = step.elements[i].length;
    if (step.sources[i].problem != refusal::none) return step.sources[i].problem;
    list = {list.bytes + length, list.elements + (length > 0 ? 1 : 0),
            list.cpu_readable && length <= step.sources[i].cpu_readable_bytes};
  }
  entry.native.sg_list = step.elements.data();
  if (list.elements != step.elements.size() || list.elements == 0) {
    step.compacted.front() = {};
    std::ranges::copy_if(step.elements, step.compacted.begin(),
                         [](const ibv_sge& element) { return element.length > 0; });
    entry.native.sg_list = step.compacted.data();
  }

  if constexpr (std::is_same_v<Entry, receive_entry>) {
    entry.completion = {.id = entry.completion.id};
    return seal(rules, entry, list);
  } else {
    if (step.window && !step.window->valid()) return refusal::invalid_remote_slice;
    const refusal found = seal(rules, entry, step.flags, list);
    const bool overflows = step.window && step.window->size() < list.bytes;
    return found == refusal::none && overflows ? refusal::lengths_differ : found;
  }
}

template <class Entry>
result<void> prepared_state<Entry>::post(bool stopped) noexcept {
  if (work.in_flight || awaited) {
    return owner->with_context(error{errc::invalid_state}.with_cause("the request is in flight"),
                               phrase_for(entries.front().completion.opcode));
  }
  refusal why_not = stopped ? refusal::stopped : refusal::none;
  for (std::size_t i = 0; i < post_count && why_not == refusal::none; ++i) why_not = seal_step(i);
  work.rewind();
  work.entries = entries.data();
  work.count = post_count;
  outcome_owed = submit(owner, work, why_not);
  if (work.failure) return *work.failure;
  return {};
}

template <class Entry>
result<void> prepared_state<Entry>::check_awaitable() const {
  if (outcome_owed && !awaited) return {};
  return error{errc::invalid_state, "wait for a completion"}.with_cause(
      awaited ? "another coroutine is waiting for it" : "post() must come first");
}

template <class Entry>
result<work_completion> prepared_state<Entry>::take_outcome() noexcept {
  awaited = outcome_owed = false;
  if (work.failure) return *work.failure;
  return work_completion{entries[work.count - 1].completion};
}

template class prepared_state<send_entry>;
template class prepared_state<receive_entry>;

}  // namespace detail

namespace {

void require_of_opcode(bool has_it, opcode kind, std::string_view member) {
  if (has_it) return;
  throw exception{error{errc::invalid_argument, "look into a request"}.with_cause(
      fmt::format("a {} has no {}", to_string(kind), member))};
}

}  // namespace

void send_work_request::set_flags(send_flags flags) const {
  chain().throw_if_in_flight();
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
  changed.completion.opcode = detail::is_one_sided(opcode()) ? write : send;
  changed.native.opcode = static_cast<ibv_wr_opcode>(opcode());
  changed.native.imm_data = htonl(immediate.value_or(0));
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
