#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "kv/shard.hpp"

namespace kv {

/// What a Redis command does to one key, or to one shard.
struct step {
  enum class verb : std::uint8_t { get, set, erase, exists, increment, count };

  verb action;
  key_location where;
  std::string_view key;
  std::string_view value;

  /// Its part of the reply, within its shard's output. One that only counts has none.
  std::size_t output_start = 0;
  std::size_t output_size = 0;
  std::int64_t count = 0;
  bool failed = false;
};

/// The steps of a batch that one shard takes, in their order.
struct shard_work {
  void run_on(shard& owner);

  std::vector<step> steps;
  std::string output;
};

}  // namespace kv
