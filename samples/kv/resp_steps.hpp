#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "kv/shard.hpp"

namespace kv {

/// What a Redis command does to one key or to one shard, or a part of its reply that needs neither.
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
  /// What follows the step's output in the reply. The `ok` and the `sum` stand for all the steps
  /// `within` the command, as does the first error among them.
  enum class ending : std::uint8_t { none, within, ok, sum };

  verb action;
  ending end = ending::none;
  bool is_last = true;  ///< Of its command.
  bool done = false;
  bool out_of_memory = false;
  key_location where = {};
  std::string_view key = {};
  std::string_view value = {};
  std::int64_t count = 0;
  /// The most that it adds to the replies. Until it is done, the room that it was found to need.
  std::size_t bytes = 0;
  /// What a GET found, and for any other step an error.
  std::string output = {};
};

/// Takes those of `steps` that are for the shard `index` and not done, in their order, for as long
/// as their replies fit in `room` bytes. A step that can't allocate changes nothing.
void take_steps(std::span<step> steps, std::uint32_t index, shard& owner,
                std::size_t room) noexcept;

}  // namespace kv
