#pragma once

#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/verbs/detail/buffer_hold.hpp>
#include <adverb/verbs/detail/layout.hpp>
#include <adverb/verbs/detail/request.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

namespace adverb::detail {

/// What is known of an element beyond its `ibv_sge`.
struct element_source {
  buffer_hold hold;
  refusal problem = refusal::none;
  /// How much, from its address on, is known to be memory that inlining may copy.
  std::uint64_t cpu_readable_bytes = 0;
};

/// What a prepared work request keeps beside its entry.
struct prepared_step {
  std::vector<ibv_sge> elements;
  std::vector<element_source> sources;
  /// Stands in for `elements` in a run where some of them are empty.
  std::vector<ibv_sge> compacted;
  send_flags flags = send_flags::none;
  /// The remote slice, unless a raw address has replaced it.
  std::optional<remote_slice> window;
};

/// Throws `adverb::exception`.
[[noreturn]] void throw_in_flight();
[[noreturn]] void throw_bad_index(std::size_t index, std::size_t size);

/// The storage of a prepared request, which stays in place while its handle moves.
template <class Entry>
class prepared_state : pinned {
 public:
  prepared_state(counted_ptr<queue_pair_state> queue_pair, const request_rules& its_rules,
                 opcode kind, std::span<const registered_slice> slices);
  /// Ends the connection if the request is in flight.
  ~prepared_state();

  void append(prepared_state& other);
  void set_post_count(std::size_t count);

  /// Submits the chain, or refuses as a stopped operation would.
  result<void> post(bool stopped = false) noexcept;
  /// Why `completion()` can't wait now, if it can't.
  result<void> check_awaitable() const;
  /// The outcome of the run that has ended.
  result<work_completion> take_outcome() noexcept;

  void throw_if_in_flight() const {
    if (work.in_flight) throw_in_flight();
  }

  counted_ptr<queue_pair_state> owner;
  request_rules rules;
  std::vector<Entry> entries;
  std::vector<prepared_step> steps;
  request<Entry> work;
  std::uint32_t post_count = 1;
  /// Set from a `post()` until its outcome has been taken.
  bool outcome_owed = false;
  /// Set while a coroutine is suspended on the request, which outlasts `in_flight` by a moment.
  bool awaited = false;

 private:
  refusal seal_step(std::size_t index) noexcept;
};

extern template class prepared_state<send_entry>;
extern template class prepared_state<receive_entry>;

void bind_element(const request_rules& rules, opcode kind, registered_slice slice, ibv_sge& element,
                  element_source& source) noexcept;

}  // namespace adverb::detail
