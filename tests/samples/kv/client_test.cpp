#include <string>

#include "served_store.hpp"

namespace adverb::test {
namespace {

task<std::optional<std::string>> value_of(kv::client& store, std::string key) {
  std::string value;
  const bool found = must(co_await store.get(key, value));
  co_return found ? std::optional{value} : std::nullopt;
}

CONFORMANCE_CASE("binary keys and values up to the limits are stored, and a GET is two READs") {
  auto use = [](std::string address) -> task<> {
    kv::client store = co_await kv_client_of(address);
    const std::vector<std::pair<std::string, std::string>> pairs{
        {"", "of nothing"},
        {std::string{"a\0b\r\n", 5}, ""},
        {"a", std::string(3000, '\0')},
        {std::string(kv::max_key_bytes, 'k'), std::string(kv::max_value_bytes, 'v')}};
    for (const auto& [key, value] : pairs) must(co_await store.set(key, value));
    must_fail(co_await store.set(pairs[3].first + "k", "v"), errc::too_large);
    must_fail(co_await store.set("a", pairs[3].second + "v"), errc::too_large);
    for (const auto& pair : pairs) {
      const auto stored = co_await value_of(store, pair.first);
      CHECK((stored == pair.second));
    }
    CHECK(store.counted().reads == 2 * pairs.size());
    CHECK(store.counted().fallbacks == 0);

    const bool deleted = must(co_await store.del("a"));
    const bool again = must(co_await store.del("a"));
    const auto gone = co_await value_of(store, "a");
    CHECK((deleted && !again && !gone));
  };
  co_await with_store(8 * mib, use);
}

CONFORMANCE_CASE("a second GET is one READ, and yet sees every change by another client") {
  auto use = [](std::string address) -> task<> {
    kv::client reader = co_await kv_client_of(address);
    kv::client writer = co_await kv_client_of(address);
    // Blocks that are freed join a free one before them, and so keep their bytes.
    std::vector<std::string> keys;
    while (keys.size() < 40) keys.push_back(std::to_string(keys.size()));
    for (const std::size_t size : {10U, 11U, 500U, 3000U, 10U, 0U}) {
      std::optional<std::string> expected;
      if (size > 0) expected.emplace(size, 'v');
      for (const std::string& key : keys) {
        if (expected) {
          must(co_await writer.set(key, *expected));
        } else {
          must(co_await writer.del(key));
        }
        const auto first = co_await value_of(reader, key);
        const std::uint64_t reads = reader.counted().reads;
        const auto second = co_await value_of(reader, key);
        CHECK((first == expected && second == expected));
        CHECK(reader.counted().reads == reads + 1);
      }
    }
    CHECK(reader.counted().retries == 0);
  };
  co_await with_store(8 * mib, use);
}

TEST_CASE("the slot cache keeps nearly all slots while it grows, and gives none for another tag") {
  constexpr std::uint32_t count = 20'000;
  const auto tag_of = [](std::uint32_t i) {
    return static_cast<std::uint32_t>(XXH3_64bits(&i, sizeof i));
  };
  kv::slot_cache cache;
  for (std::uint32_t i = 1; i <= count; ++i) cache.remember({tag_of(i), i, 0, 0});
  std::uint32_t right = 0;
  std::uint32_t wrong = 0;
  for (std::uint32_t i = 1; i <= 2 * count; ++i) {
    if (const auto found = cache.find(tag_of(i))) ++(found->place == i ? right : wrong);
  }
  CHECK(right > count / 100 * 98);
  CHECK(wrong == 0);
  cache.forget(tag_of(count));
  CHECK_FALSE(cache.find(tag_of(count)).has_value());
}

CONFORMANCE_CASE("a full store refuses more, loses nothing, and has room again after deletes") {
  auto use = [](std::string address) -> task<> {
    kv::client store = co_await kv_client_of(address);
    std::size_t count = 0;
    result<void> stored;
    for (; stored; ++count) {
      const std::string key = std::to_string(count);
      const std::string value = key + std::string(60, '.');
      stored = co_await store.set(key, value);
    }
    check_mentions(error_of(stored, errc::out_of_resources), "the store is full");
    for (std::size_t i = 0; i + 1 < count; ++i) {
      const std::string key = std::to_string(i);
      const auto value = co_await value_of(store, key);
      REQUIRE(value == key + std::string(60, '.'));
      must(co_await store.del(key));
    }
    // Some keys were in further buckets by then.
    CHECK(store.counted().fallbacks > 0);
    const std::string large(50'000, 'x');
    must(co_await store.set("large", large));
  };
  co_await with_store(128 * kib, use);
}

CONFORMANCE_CASE("a GET that keeps failing its check asks the server") {
  auto use = [](std::string address) -> task<> {
    kv::client store = co_await kv_client_of(
        address, [](std::span<const std::byte>, const kv::slot&) noexcept { return false; });
    must(co_await store.set("key", "value"));
    const auto value = co_await value_of(store, "key");
    CHECK(value == "value");
    CHECK(store.counted().retries == 4);
    CHECK(store.counted().fallbacks == 1);
  };
  co_await with_store(mib, use);
}

CONFORMANCE_CASE("a client's key does not let it write, and a malformed request harms nothing") {
  auto use = [](std::string address) -> task<> {
    rpc_client raw = must(co_await rpc_client::connect(address, usual_channel_options()));
    must_fail(co_await raw.call("set"), errc::protocol_violation);
    must_fail(co_await raw.call("set", "\xff\xff!"), errc::protocol_violation);
    const message layout = must(co_await raw.call("layout"));
    CHECK(layout.size() == kv::layout_bytes{}.size());
    const remote_slice memory =
        must(remote_slice::decode(layout.bytes().last(remote_slice::wire_size)));
    const region junk = must(raw.channel().domain().allocate(8));
    static_cast<void>(co_await raw.channel().write(junk, memory.slice(0, 8)));
    must(co_await raw.channel().wait_closed());
  };
  co_await with_store(mib, use);
}

}  // namespace
}  // namespace adverb::test
