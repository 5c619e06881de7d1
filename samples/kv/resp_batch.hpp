#pragma once

#include <adverb/adverb.hpp>

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kv/resp_steps.hpp"
#include "kv/store.hpp"

namespace kv {

/// Redis commands that came together. Their steps visit each shard once, side by side, and the
/// replies are then put together in the commands' order.
class resp_batch {
 public:
  explicit resp_batch(store& data) : data_(data), work_(data.shape().shards) {}

  /// The words must last until `run` returns.
  void add(std::span<const std::string_view> words);
  /// Adds an error, after which the connection is closed.
  void add_last(std::string text);

  [[nodiscard]] bool full() const noexcept { return order_.size() + commands_.size() >= 128; }
  /// The client has quit, or has to.
  [[nodiscard]] bool is_last() const noexcept { return last_; }

  /// Appends the replies to `out`, and leaves the batch empty. Errors: cancelled.
  adverb::task<adverb::result<void>> run(std::string& out);

 private:
  /// How a command's reply follows from its steps.
  enum class reply : std::uint8_t { ready, bulk, array, ok, sum };

  struct command {
    reply form;
    std::size_t size;  ///< How many steps it has, or for a ready reply how many bytes.
  };

  struct step_place {
    std::uint32_t shard;
    std::uint32_t index;
  };

  /// These say whether the command is one of theirs, and has the right number of words.
  bool add_keyed(std::string_view name, std::span<const std::string_view> arguments);
  bool add_keyless(std::string_view name, std::span<const std::string_view> arguments);
  void add_steps(reply form, step::verb action, std::span<const std::string_view> keys);
  void add_pairs(std::span<const std::string_view> keys_and_values);
  void add_step(const step& one);
  template <class Append>
  void add_ready(Append append);
  void append_reply(std::string& out, reply form, std::span<const step_place> places) const;

  store& data_;
  std::vector<command> commands_;
  std::vector<step_place> order_;
  std::vector<shard_work> work_;
  std::string ready_;
  bool last_ = false;
};

}  // namespace kv
