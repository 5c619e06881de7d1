#pragma once

#include <adverb/adverb.hpp>

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kv/resp_login.hpp"
#include "kv/resp_steps.hpp"
#include "kv/store.hpp"

namespace kv {

/// Redis commands that arrived together, or a part of one long command. Each round visits every
/// shard involved once, concurrently, and then joins the finished replies in command order.
class resp_batch {
 public:
  resp_batch(store& data, resp_login& login)
      : data_(data), login_(login), own_shard_(static_cast<std::uint32_t>(data.own_index())) {}

  /// Adds a command. The batch must not be full. `words` must stay valid until the batch is empty.
  void add(std::span<const std::string_view> words);
  /// Adds an error, after which the connection is closed.
  void add_last(const std::string& text);

  [[nodiscard]] bool empty() const noexcept { return steps_.empty(); }
  [[nodiscard]] bool full() const noexcept {
    return steps_.size() >= most_steps || !complaint_.empty();
  }
  /// Whether the client has quit or must be disconnected.
  [[nodiscard]] bool is_last() const noexcept { return last_; }
  /// Whether a command has been answered in part.
  [[nodiscard]] bool within_command() const noexcept { return within_command_; }

  /// The space that the next reply is known to need, or 0.
  [[nodiscard]] std::size_t needed_bytes() const noexcept { return steps_[answered_].bytes; }
  /// The size of the replies that are ready but wait for earlier ones.
  [[nodiscard]] std::size_t held_bytes() const noexcept { return held_bytes_; }

  /// Runs one round, which produces at most `needed_bytes() + spare_bytes` of replies.
  /// Returns: the replies that are ready to send.
  /// Errors: cancelled.
  adverb::task<adverb::result<std::string>> run(std::size_t spare_bytes);

 private:
  static constexpr std::size_t most_steps = 128;

  /// The steps of a command that are not yet in the batch.
  struct remainder {
    step::verb action = step::verb::get;
    step::ending end = step::ending::none;
    std::size_t steps = 0;
    std::span<const std::string_view> words = {};
  };

  /// Each returns whether it knows the command and the number of arguments is right.
  bool add_keyed(std::string_view name, std::span<const std::string_view> arguments);
  bool add_keyless(std::string_view name, std::span<const std::string_view> arguments);
  /// Adds one of the only commands that a client may use before it has logged in.
  bool add_connection_command(std::string_view name, std::span<const std::string_view> arguments);
  void add_steps(const remainder& command);
  void add_pairs(std::span<const std::string_view> keys_and_values);
  step& add_text(step::verb action, std::string_view text);
  template <class Failure>
  void add_error(const Failure& failure);
  std::string take_replies();
  void append_reply(std::string& out, const step& done);

  store& data_;
  resp_login& login_;
  std::uint32_t own_shard_;
  std::vector<step> steps_;
  std::size_t answered_ = 0;
  std::size_t held_bytes_ = 0;
  remainder rest_;
  std::vector<std::uint32_t> other_shards_;
  std::string complaint_;
  /// The state of the command that is being answered.
  std::int64_t sum_ = 0;
  std::string first_error_;
  bool within_command_ = false;
  bool last_ = false;
};

}  // namespace kv
