#include "kv/resp_batch.hpp"

#include <algorithm>
#include <array>

#include "kv/limits.hpp"
#include "kv/resp_reply.hpp"

namespace kv {
namespace {

using words_view = std::span<const std::string_view>;

std::string complaint_about(std::string_view name, words_view words) {
  constexpr std::array<std::string_view, 10> known{"ping",   "echo", "get",  "set",  "del",
                                                   "exists", "mget", "mset", "incr", "dbsize"};
  if (name == "set" && words.size() > 3) return "ERR syntax error";
  if (std::ranges::find(known, name) != known.end()) {
    return fmt::format("ERR wrong number of arguments for '{}' command", name);
  }
  constexpr std::size_t most_quoted = 128;
  std::string quoted;
  for (const std::string_view word : words.subspan(1)) {
    if (quoted.size() >= most_quoted) break;
    quoted += fmt::format("'{}' ", word.substr(0, most_quoted - quoted.size()));
  }
  return fmt::format("ERR unknown command '{}', with args beginning with: {}",
                     words[0].substr(0, most_quoted), quoted);
}

}  // namespace

template <class Append>
void resp_batch::add_ready(Append append) {
  const std::size_t before = ready_.size();
  append(ready_);
  commands_.push_back({reply::ready, ready_.size() - before});
}

void resp_batch::add(words_view words) {
  if (words.empty()) return;
  std::array<char, 8> lowered{};
  const std::string_view start = words[0].substr(0, lowered.size());
  start.copy(lowered.data(), lowered.size());
  for (char& letter : lowered) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  const std::string_view name{lowered.data(), start.size()};
  if (add_keyed(name, words.subspan(1)) || add_keyless(name, words.subspan(1))) return;
  add_ready([&](std::string& out) { resp::append_error(out, complaint_about(name, words)); });
}

bool resp_batch::add_keyed(std::string_view name, words_view arguments) {
  const std::size_t count = arguments.size();
  if (name == "get" && count == 1) {
    add_steps(reply::bulk, step::verb::get, arguments);
  } else if ((name == "set" && count == 2) || (name == "mset" && count > 0 && count % 2 == 0)) {
    add_pairs(arguments);
  } else if (name == "incr" && count == 1) {
    add_steps(reply::sum, step::verb::increment, arguments);
  } else if (name == "mget" && count > 0) {
    add_steps(reply::array, step::verb::get, arguments);
  } else if ((name == "del" || name == "exists") && count > 0) {
    add_steps(reply::sum, name == "del" ? step::verb::erase : step::verb::exists, arguments);
  } else {
    return false;
  }
  return true;
}

bool resp_batch::add_keyless(std::string_view name, words_view arguments) {
  const std::size_t count = arguments.size();
  if (name == "dbsize" && count == 0) {
    for (std::uint32_t i = 0; i < work_.size(); ++i) add_step({step::verb::count, {.shard = i}});
    commands_.push_back({reply::sum, work_.size()});
  } else if ((name == "ping" || name == "echo") && count == 1) {
    add_ready([&](std::string& out) { resp::append_bulk(out, arguments[0]); });
  } else if ((name == "ping" && count == 0) || name == "quit") {
    last_ = name == "quit";
    add_ready([&](std::string& out) { out += last_ ? "+OK\r\n" : "+PONG\r\n"; });
  } else {
    return false;
  }
  return true;
}

void resp_batch::add_last(std::string text) {
  add_ready([&](std::string& out) { resp::append_error(out, std::move(text)); });
  last_ = true;
}

void resp_batch::add_steps(reply form, step::verb action, words_view keys) {
  for (const std::string_view key : keys) add_step({action, data_.shape().locate(key), key});
  commands_.push_back({form, keys.size()});
}

void resp_batch::add_pairs(words_view keys_and_values) {
  for (std::size_t i = 0; i < keys_and_values.size(); i += 2) {
    const adverb::result<void> fits = check_limits(keys_and_values[i], keys_and_values[i + 1]);
    if (!fits) return add_ready([&](std::string& out) { resp::append_error(out, fits.error()); });
  }
  for (std::size_t i = 0; i < keys_and_values.size(); i += 2) {
    const std::string_view key = keys_and_values[i];
    add_step({step::verb::set, data_.shape().locate(key), key, keys_and_values[i + 1]});
  }
  commands_.push_back({reply::ok, keys_and_values.size() / 2});
}

void resp_batch::add_step(const step& one) {
  std::vector<step>& steps = work_[one.where.shard].steps;
  order_.push_back({one.where.shard, static_cast<std::uint32_t>(steps.size())});
  steps.push_back(one);
}

adverb::task<adverb::result<void>> resp_batch::run(std::string& out) {
  const std::size_t own = data_.own_index();
  std::vector<adverb::task<adverb::result<void>>> visits;
  for (std::size_t i = 0; i < work_.size(); ++i) {
    if (i == own || work_[i].steps.empty()) continue;
    visits.push_back(data_.on_shard(
        i, [this, i](shard& owner) { return work_[i].run_on(owner), adverb::result<void>{}; }));
  }
  work_[own].run_on(data_.own_shard());
  if (!visits.empty()) {
    const std::vector<adverb::result<void>> outcomes = co_await adverb::when_all(std::move(visits));
    for (const adverb::result<void>& each : outcomes) {
      if (!each) co_return each;
    }
  }

  std::string_view ready = ready_;
  std::span<const step_place> places = order_;
  for (const command& each : commands_) {
    if (each.form == reply::ready) {
      out += std::exchange(ready, ready.substr(each.size)).substr(0, each.size);
    } else {
      append_reply(out, each.form,
                   std::exchange(places, places.subspan(each.size)).first(each.size));
    }
  }
  commands_.clear();
  order_.clear();
  resp::empty_buffer(ready_);
  for (shard_work& each : work_) {
    each.steps.clear();
    resp::empty_buffer(each.output);
  }
  co_return {};
}

void resp_batch::append_reply(std::string& out, reply form,
                              std::span<const step_place> places) const {
  const std::size_t start = out.size();
  if (form == reply::array) resp::append_number(out, '*', std::ssize(places));
  std::int64_t sum = 0;
  for (const step_place place : places) {
    const step& done = work_[place.shard].steps[place.index];
    // The first error stands for the whole command.
    if (done.failed) out.resize(start);
    out.append(work_[place.shard].output, done.output_start, done.output_size);
    if (done.failed) return;
    sum += done.count;
  }
  if (form == reply::ok) out += "+OK\r\n";
  if (form == reply::sum) resp::append_number(out, ':', sum);
}

}  // namespace kv
