#include "kv/methods.hpp"

#include <functional>

namespace kv {
namespace {

using adverb::message;
using adverb::result;
using adverb::rpc_context;
using adverb::task;

task<result<message>> layout(store& data, rpc_context& call, message request) {
  ADVERB_CO_TRY(const adverb::remote_slice memory, call.channel().describe(data.memory()));
  const auto where = memory.encode();
  const std::string_view promise = request.text() == spoils_old_entries ? spoils_old_entries : "";
  const std::array<std::span<const std::byte>, 3> parts{std::as_bytes(std::span{&data.shape(), 1}),
                                                        where, std::as_bytes(std::span{promise})};
  co_return message::copy_of(parts);
}

/// The reply is empty for a missing key. Otherwise it is "+" followed by the value.
task<result<message>> get(store& data, rpc_context& /*call*/, message key) {
  const key_location where = data.shape().locate(key.text());
  const auto look_up = [&](shard& owner) -> result<std::string> {
    const std::optional<std::string_view> value = owner.get(where, key.text());
    return value ? std::string{"+"}.append(*value) : "";
  };
  ADVERB_CO_TRY(const std::string reply, co_await data.on_shard(where.shard, look_up));
  co_return message::copy_of(reply);
}

/// The request is the key's size in two bytes, the key and the value.
task<result<message>> set(store& data, rpc_context& /*call*/, message request) {
  std::uint16_t key_size = 0;
  std::memcpy(&key_size, request.bytes().data(), std::min(request.size(), sizeof key_size));
  if (request.size() < sizeof key_size + key_size) co_return adverb::errc::protocol_violation;
  const std::string_view key = request.text().substr(sizeof key_size, key_size);
  const std::string_view value = request.text().substr(sizeof key_size + key_size);

  const key_location where = data.shape().locate(key);
  const auto store_value = [&](shard& owner) { return owner.set(where, key, value); };
  ADVERB_CO_TRY(co_await data.on_shard(where.shard, store_value));
  co_return message{};
}

/// The reply is empty for a missing key, and "+" otherwise.
task<result<message>> del(store& data, rpc_context& /*call*/, message key) {
  const key_location where = data.shape().locate(key.text());
  const auto erase = [&](shard& owner) -> result<bool> { return owner.erase(where, key.text()); };
  ADVERB_CO_TRY(const bool erased, co_await data.on_shard(where.shard, erase));
  co_return message::copy_of(erased ? "+" : "");
}

}  // namespace

adverb::rpc_server methods_of(store& data) {
  adverb::rpc_server server{{.max_calls = 256}};
  server.handle("layout", std::bind_front(layout, std::ref(data)));
  server.handle("get", std::bind_front(get, std::ref(data)));
  server.handle("set", std::bind_front(set, std::ref(data)));
  server.handle("del", std::bind_front(del, std::ref(data)));
  return server;
}

}  // namespace kv
