#include "kv/resp_steps.hpp"

#include <charconv>
#include <limits>
#include <new>

#include "kv/resp_reply.hpp"

namespace kv {
namespace {

/// Enough for the lines around a value, and for a sum.
constexpr std::size_t framing_bytes = 32;
constexpr std::size_t longest_error_bytes = 160;

void store_value(shard& owner, step& one, std::string_view value) {
  const adverb::result<void> stored = owner.set(one.where, one.key, value);
  if (!stored) resp::append_error(one.output, stored.error());
}

void increment_value(shard& owner, step& one) {
  const std::string_view old = owner.get(one.where, one.key).value_or("0");
  std::from_chars(old.begin(), old.end(), one.count);
  // Only the shortest form of a number is accepted as an integer.
  if (old != fmt::to_string(one.count)) {
    return resp::append_error(one.output, "ERR value is not an integer or out of range");
  }
  if (one.count == std::numeric_limits<std::int64_t>::max()) {
    return resp::append_error(one.output, "ERR increment or decrement would overflow");
  }
  store_value(owner, one, fmt::to_string(++one.count));
}

/// Returns whether the step's reply fits in `room`.
bool take_step(shard& owner, step& one, std::size_t room) {
  using enum step::verb;
  std::optional<std::string_view> quoted;
  if (one.action == get) quoted = owner.get(one.where, one.key);
  if (one.action == say || one.action == echo) quoted = one.value;
  one.bytes = framing_bytes + (quoted ? quoted->size() : longest_error_bytes);
  if (one.bytes > room) return false;

  switch (one.action) {
    case get:
      if (quoted) {
        resp::append_bulk(one.output, *quoted);
      } else {
        one.output = "$-1\r\n";
      }
      break;
    case set: store_value(owner, one, one.value); break;
    case increment: increment_value(owner, one); break;
    case erase: one.count = owner.erase(one.where, one.key) ? 1 : 0; break;
    case exists: one.count = owner.get(one.where, one.key) ? 1 : 0; break;
    case count: one.count = static_cast<std::int64_t>(owner.size()); break;
    case say:
    case echo:
    case begin_array: break;
  }
  if (!quoted) one.bytes = framing_bytes + one.output.size();
  return true;
}

}  // namespace

void take_steps(std::span<step> steps, std::uint32_t index, shard& owner,
                std::size_t room) noexcept {
  // Another core may be writing the steps of other shards, so the shard is tested first.
  const auto is_due = [index](const step& one) { return one.where.shard == index && !one.done; };
  const auto has_key = [&](const step& one) {
    return is_due(one) && one.action < step::verb::count;
  };
  // Prefetching for all steps first overlaps their cache misses.
  for (const step& each : steps) {
    if (has_key(each)) owner.prefetch_bucket(each.where);
  }
  for (const step& each : steps) {
    if (has_key(each)) owner.prefetch_entry(each.where);
  }
  for (step& each : steps) {
    if (!is_due(each)) continue;
    try {
      if (!take_step(owner, each, room)) return;
    } catch (const std::bad_alloc&) {
      each.output.clear();
      each.out_of_memory = true;
      each.bytes = framing_bytes;
    }
    each.done = true;
    room -= std::min(room, each.bytes);
  }
}

}  // namespace kv
