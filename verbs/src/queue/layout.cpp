#include <adverb/verbs/detail/layout.hpp>

#include "request_checks.hpp"

namespace adverb::detail {
namespace {

post_error bind_all(const request_rules& rules, opcode kind,
                    std::span<const registered_slice> slices, std::span<ibv_sge> elements,
                    list_summary& list) noexcept {
  elements.front() = {};
  for (const registered_slice& slice : slices) {
    if (slice.size() == 0) continue;
    if (list.elements == elements.size()) return post_error::too_many_elements;
    const post_error found = bind(rules, kind, slice, elements[list.elements]);
    if (found != post_error::none) return found;
    const bool bars_cpu = list.bars_cpu || !slice.cpu_accessible();
    list = {list.bytes + slice.size(), list.elements + 1, !bars_cpu, bars_cpu};
  }
  return post_error::none;
}

}  // namespace

post_error lay_out(const request_rules& rules, const send_header& header,
                   std::span<const registered_slice> slices, send_entry& entry,
                   std::span<ibv_sge> elements) noexcept {
  write_header(entry, header);
  list_summary list;
  const post_error unbound = bind_all(rules, header.kind, slices, elements, list);
  return unbound != post_error::none ? unbound : finalize_exact(rules, entry, header, list);
}

post_error lay_out(const request_rules& rules, const send_header& header,
                   std::span<const registered_slice> slices, receive_entry& entry,
                   std::span<ibv_sge> elements) noexcept {
  list_summary list;
  const post_error unbound = bind_all(rules, header.kind, slices, elements, list);
  return unbound != post_error::none ? unbound : finalize(rules, entry, list);
}

}  // namespace adverb::detail
