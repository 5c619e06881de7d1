#include <map>
#include <random>

#include "kv/shard.hpp"
#include "support/connection.hpp"

namespace adverb::test {
namespace {

TEST_CASE("a shard agrees with a map through seeded changes, and gets all its memory back") {
  constexpr kv::geometry shape{.seed = 1, .shard_bytes = 256 * kib, .shards = 1, .buckets = 16};
  std::vector<std::byte> memory(shape.shard_bytes);
  kv::shard shard{memory, shape.buckets, 0xffff'fff0};
  std::map<std::string, std::string> model;
  std::minstd_rand random{7};
  std::size_t refusals = 0;
  for (std::size_t step = 0; step < scaled(30'000, 3'000'000); ++step) {
    const std::string key = std::to_string(random() % 500);
    const kv::key_location where = shape.locate(key);
    const auto known = model.find(key);
    REQUIRE((shard.get(where, key) ==
             (known == model.end() ? std::nullopt : std::optional{known->second})));
    const std::string value(random() % (1U << (random() % 14)), static_cast<char>(step));
    if (random() % 4 == 0) {
      REQUIRE(shard.erase(where, key) == (model.erase(key) == 1));
    } else if (shard.set(where, key, value)) {
      model[key] = value;
    } else {
      REQUIRE((known == model.end() || value.size() > known->second.size()));
      ++refusals;
    }
    REQUIRE(shard.size() == model.size());
  }
  CHECK(refusals > 0);
  for (const auto& each : model) shard.erase(shape.locate(each.first), each.first);
  must(shard.set(shape.locate(""), "",
                 std::string(shape.shard_bytes - (16 * sizeof(kv::bucket)) - 40, 'x')));
}

}  // namespace
}  // namespace adverb::test
