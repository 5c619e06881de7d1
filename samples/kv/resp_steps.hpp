#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "kv/shard.hpp"

namespace kv {

/// One step of a Redis command: an operation on one key or one shard, or a part of the reply that
/// needs no shard.
struct step {
  /// `say` replies with `value` as it is, and `echo` as a bulk string. `begin_array` announces
  /// `count` elements.
  enum class verb : std::uint8_t {
    get,
    set,
    erase,
    exists,
    increment,
    count,
    say,
    echo,
    begin_array
  };
  /// What follows the step's output in the reply. `ok` and `sum` produce one reply for this step
  /// and the command's earlier steps, which are marked `within`. If any of those steps failed, the
  /// reply is the first error.
  enum class ending : std::uint8_t { none, within, ok, sum };

  verb action;
  ending end = ending::none;
  bool is_last = true;  ///< Whether it is its command's last step.
  bool done = false;
  bool out_of_memory = false;
  key_location where = {};
  std::string_view key = {};
  std::string_view value = {};
  std::int64_t count = 0;
  /// An upper bound on the size of the step's reply. Until the step is done, this is the space that
  /// an earlier attempt found it to need.
  std::size_t bytes = 0;
  /// For a GET, the reply. For any other step, an error reply or nothing.
  std::string output = {};
};

/// Runs the unfinished `steps` of shard `index` in order, for as long as their replies fit in
/// `room` bytes. A step that fails to allocate memory changes nothing.
void take_steps(std::span<step> steps, std::uint32_t index, shard& owner,
                std::size_t room) noexcept;

}  // namespace kv
