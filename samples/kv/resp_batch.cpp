#include "kv/resp_batch.hpp"

#include <algorithm>
#include <array>

#include "common/output.hpp"
#include "kv/limits.hpp"
#include "kv/resp_reply.hpp"

namespace kv {
namespace {

using words_view = std::span<const std::string_view>;

bool is_data_command(std::string_view name) noexcept {
  constexpr std::array<std::string_view, 10> known{"ping",   "echo", "get",  "set",  "del",
                                                   "exists", "mget", "mset", "incr", "dbsize"};
  return std::ranges::find(known, name) != known.end();
}

std::string complaint_about(std::string_view name, words_view words) {
  if (name == "set" && words.size() > 3) return "ERR syntax error";
  if (is_data_command(name)) {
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

/// Detects HTTP. A web page can make a browser send a request to this port, with a body of the
/// page's choice.
bool is_http(std::string_view name, words_view words) {
  return name == "post" || name.starts_with("host:") ||
         (words.size() == 3 && words[2].starts_with("HTTP/"));
}

}  // namespace

template <class Failure>
void resp_batch::add_error(const Failure& failure) {
  resp::append_error(complaint_, failure);
  add_text(step::verb::say, complaint_);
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
  const words_view arguments = words.subspan(1);
  if (login_.is_logged_in() && (add_keyed(name, arguments) || add_keyless(name, arguments))) return;
  if (add_connection_command(name, arguments)) return;
  if (!is_http(name, words)) return add_error(complaint_about(name, words));
  static sample::log_once log_request;
  log_request("closing connections that send HTTP to the Redis port");
  last_ = true;
}

bool resp_batch::add_keyed(std::string_view name, words_view arguments) {
  using verb = step::verb;
  using ending = step::ending;
  const std::size_t count = arguments.size();
  if (name == "get" && count == 1) {
    add_steps({verb::get, ending::none, count, arguments});
  } else if ((name == "set" && count == 2) || (name == "mset" && count > 0 && count % 2 == 0)) {
    add_pairs(arguments);
  } else if (name == "incr" && count == 1) {
    add_steps({verb::increment, ending::sum, count, arguments});
  } else if (name == "mget" && count > 0) {
    step& header = add_text(verb::begin_array, "");
    header.count = std::ssize(arguments);
    header.is_last = false;
    add_steps({verb::get, ending::none, count, arguments});
  } else if ((name == "del" || name == "exists") && count > 0) {
    add_steps({name == "del" ? verb::erase : verb::exists, ending::sum, count, arguments});
  } else {
    return false;
  }
  return true;
}

bool resp_batch::add_keyless(std::string_view name, words_view arguments) {
  const std::size_t count = arguments.size();
  if (name == "dbsize" && count == 0) {
    add_steps({step::verb::count, step::ending::sum, data_.shape().shards});
  } else if ((name == "ping" || name == "echo") && count == 1) {
    add_text(step::verb::echo, arguments[0]);
  } else if (name == "ping" && count == 0) {
    add_text(step::verb::say, "+PONG\r\n");
  } else {
    return false;
  }
  return true;
}

bool resp_batch::add_connection_command(std::string_view name, words_view arguments) {
  std::string_view reply;
  if (name == "auth") {
    reply = login_.authenticate(arguments);
  } else if (name == "quit") {
    reply = "+OK\r\n";
  } else if (!login_.is_logged_in() && is_data_command(name)) {
    reply = resp_login::refusal;
  }
  last_ = name == "quit" || (!login_.is_logged_in() && login_.count_command());
  if (!reply.empty()) add_text(step::verb::say, reply);
  return !reply.empty();
}

void resp_batch::add_last(const std::string& text) {
  add_error(text);
  last_ = true;
}

void resp_batch::add_steps(const remainder& command) {
  for (rest_ = command; rest_.steps > 0 && steps_.size() < most_steps;) {
    const bool is_last = --rest_.steps == 0;
    const bool ends_later = !is_last && rest_.end != step::ending::none;
    step& one = steps_.emplace_back(step{.action = rest_.action,
                                         .end = ends_later ? step::ending::within : rest_.end,
                                         .is_last = is_last});
    if (one.action == step::verb::count) {
      one.where.shard = static_cast<std::uint32_t>(rest_.steps);
      continue;
    }
    one.key = rest_.words[0];
    one.where = data_.shape().locate(one.key);
    if (one.action == step::verb::set) one.value = rest_.words[1];
    rest_.words = rest_.words.subspan(one.action == step::verb::set ? 2 : 1);
  }
}

void resp_batch::add_pairs(words_view keys_and_values) {
  for (std::size_t i = 0; i < keys_and_values.size(); i += 2) {
    const adverb::result<void> fits = check_limits(keys_and_values[i], keys_and_values[i + 1]);
    if (!fits) return add_error(fits.error());
  }
  add_steps({step::verb::set, step::ending::ok, keys_and_values.size() / 2, keys_and_values});
}

step& resp_batch::add_text(step::verb action, std::string_view text) {
  return steps_.emplace_back(step{.action = action, .where = {.shard = own_shard_}, .value = text});
}

adverb::task<adverb::result<std::string>> resp_batch::run(std::size_t spare_bytes) {
  const std::span<step> steps = std::span{steps_}.subspan(answered_);
  other_shards_.clear();
  for (const step& each : steps) {
    if (each.where.shard != own_shard_ && !each.done &&
        std::ranges::find(other_shards_, each.where.shard) == other_shards_.end()) {
      other_shards_.push_back(each.where.shard);
    }
  }
  const std::size_t share = spare_bytes / (other_shards_.size() + 1);
  const auto room_of = [share, first = steps[0].where.shard, needed = needed_bytes()](
                           std::uint32_t index) { return share + (index == first ? needed : 0); };

  std::vector<adverb::task<adverb::result<void>>> visits;
  visits.reserve(other_shards_.size());
  for (const std::uint32_t index : other_shards_) {
    visits.push_back(data_.on_shard(index, [steps, index, room = room_of(index)](shard& owner) {
      return take_steps(steps, index, owner, room), adverb::result<void>{};
    }));
  }
  take_steps(steps, own_shard_, data_.own_shard(), room_of(own_shard_));
  if (!visits.empty()) {
    const std::vector<adverb::result<void>> outcomes = co_await adverb::when_all(std::move(visits));
    for (const adverb::result<void>& each : outcomes) {
      ADVERB_CO_TRY(each);
    }
  }
  co_return take_replies();
}

std::string resp_batch::take_replies() {
  std::size_t ready_bytes = 0;
  std::size_t ready = answered_;
  for (; ready < steps_.size() && steps_[ready].done; ++ready) ready_bytes += steps_[ready].bytes;
  held_bytes_ = 0;
  for (const step& each : std::span{steps_}.subspan(ready))
    held_bytes_ += each.done ? each.bytes : 0;

  std::string out;
  if (ready == answered_ + 1 && steps_[answered_].action == step::verb::get) {
    // A large value is the only ready reply, so it is moved instead of copied.
    out.swap(steps_[answered_].output);
  } else {
    out.reserve(ready_bytes);
  }
  for (; answered_ < ready; ++answered_) {
    step& done = steps_[answered_];
    append_reply(out, done);
    within_command_ = !done.is_last;
    std::string{}.swap(done.output);
  }
  // A reply such as +OK is far shorter than the space that was reserved for it.
  if (out.size() < out.capacity() / 2) out.shrink_to_fit();
  if (answered_ == steps_.size()) {
    steps_.clear();
    answered_ = 0;
    complaint_.clear();
    add_steps(remainder{rest_});
  }
  return out;
}

void resp_batch::append_reply(std::string& out, const step& done) {
  if (done.action == step::verb::echo) return resp::append_bulk(out, done.value);
  if (done.action == step::verb::begin_array) return resp::append_number(out, '*', done.count);
  std::string_view text = done.action == step::verb::say ? done.value : done.output;
  if (done.out_of_memory) text = "-OOM out of memory\r\n";
  if (done.end == step::ending::none) {
    out += text;
    return;
  }

  if (first_error_.empty() && !text.empty()) first_error_ = text;
  sum_ += done.count;
  if (done.end == step::ending::within) return;
  if (!first_error_.empty()) {
    out += first_error_;
  } else if (done.end == step::ending::ok) {
    out += "+OK\r\n";
  } else {
    resp::append_number(out, ':', sum_);
  }
  first_error_.clear();
  sum_ = 0;
}

}  // namespace kv
