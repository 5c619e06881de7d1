#include "kv/resp_steps.hpp"

#include <charconv>
#include <limits>

#include "kv/resp_reply.hpp"

namespace kv {
namespace {

/// Only an MGET can get there, since a batch has few other steps.
constexpr std::size_t most_output_bytes = std::size_t{256} << 20U;

// Each of these says whether it succeeded.

bool get_into(std::string& out, const shard& owner, const step& one) {
  if (out.size() > most_output_bytes)
    return resp::append_error(out, "ERR the reply is too large"), false;
  if (const std::optional<std::string_view> value = owner.get(one.where, one.key)) {
    resp::append_bulk(out, *value);
  } else {
    out += "$-1\r\n";
  }
  return true;
}

bool store_value(std::string& out, shard& owner, const step& one, std::string_view value) {
  const adverb::result<void> stored = owner.set(one.where, one.key, value);
  if (!stored) resp::append_error(out, stored.error());
  return stored.has_value();
}

bool increment(std::string& out, shard& owner, step& one) {
  const std::string_view old = owner.get(one.where, one.key).value_or("0");
  std::from_chars(old.begin(), old.end(), one.count);
  // Only a number's shortest form counts as one.
  if (old != fmt::to_string(one.count)) {
    return resp::append_error(out, "ERR value is not an integer or out of range"), false;
  }
  if (one.count == std::numeric_limits<std::int64_t>::max()) {
    return resp::append_error(out, "ERR increment or decrement would overflow"), false;
  }
  return store_value(out, owner, one, fmt::to_string(++one.count));
}

bool take_step(std::string& out, shard& owner, step& one) {
  switch (one.action) {
    case step::verb::get: return get_into(out, owner, one);
    case step::verb::set: return store_value(out, owner, one, one.value);
    case step::verb::increment: return increment(out, owner, one);
    case step::verb::erase: one.count = owner.erase(one.where, one.key) ? 1 : 0; break;
    case step::verb::exists: one.count = owner.get(one.where, one.key) ? 1 : 0; break;
    case step::verb::count: one.count = static_cast<std::int64_t>(owner.size()); break;
  }
  return true;
}

}  // namespace

void shard_work::run_on(shard& owner) {
  // The steps' cache misses then overlap.
  for (const step& each : steps) owner.prefetch_bucket(each.where);
  for (const step& each : steps) owner.prefetch_entry(each.where);
  for (step& each : steps) {
    each.output_start = output.size();
    each.failed = !take_step(output, owner, each);
    each.output_size = output.size() - each.output_start;
  }
}

}  // namespace kv
