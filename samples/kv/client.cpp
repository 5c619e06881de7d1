#include "kv/client.hpp"

#include "kv/limits.hpp"

namespace kv {
namespace {

using adverb::message;
using adverb::result;
using adverb::task;

constexpr int tries_before_asking = 4;
constexpr adverb::buffer_pool_options for_small_entries{
    .buffer_size = 2048, .capacity = 256, .allowed = adverb::access::read_target};
constexpr adverb::buffer_pool_options for_large_entries{
    .buffer_size = max_entry_bytes, .capacity = 2, .allowed = adverb::access::read_target};

}  // namespace

task<result<client>> client::connect(std::string address, adverb::channel_options options,
                                     entry_check verify) {
  result<adverb::rpc_client> server = co_await adverb::rpc_client::connect(address, options);
  if (!server) co_return server.error();
  const result<message> layout = co_await server->call("layout");
  if (!layout) co_return layout.error();
  if (layout->size() != layout_bytes{}.size()) {
    co_return adverb::error{adverb::errc::protocol_violation, "connect to"}
        .with_peer(address)
        .with_cause("it is no store");
  }
  geometry shape{};
  std::memcpy(&shape, layout->bytes().data(), sizeof shape);
  const auto memory = adverb::remote_slice::decode(layout->bytes().subspan(sizeof shape));
  if (!memory) co_return memory.error();

  auto buffers = adverb::buffer_pool::create(server->channel().domain(), for_small_entries);
  if (!buffers) co_return buffers.error();
  co_return client{std::move(*server), shape, *memory, std::move(*buffers), verify};
}

task<result<bool>> client::get(std::string_view key, std::string& value) {
  if (const result<void> fits = check_limits(key); !fits) co_return fits.error();
  for (int tries = 0; tries < tries_before_asking; ++tries, ++counted_.retries) {
    const result<lookup> outcome = co_await look_up(key, value);
    if (!outcome) co_return outcome.error();
    if (*outcome == lookup::ask_the_server) break;
    if (*outcome != lookup::raced) co_return *outcome == lookup::found;
  }
  ++counted_.fallbacks;
  const result<message> reply = co_await server_.call("get", key);
  if (!reply) co_return reply.error();
  if (reply->size() > 0) value = reply->text().substr(1);
  co_return reply->size() > 0;
}

task<result<client::lookup>> client::look_up(std::string_view key, std::string& value) {
  const key_location where = shape_.locate(key);
  const adverb::remote_slice shard =
      memory_.slice(where.shard * shape_.shard_bytes, shape_.shard_bytes);
  result<adverb::pooled_buffer> buffer = co_await small_buffers_.acquire();
  if (!buffer) co_return buffer.error();

  bucket seen;
  ++counted_.reads;
  auto read = co_await channel().read(buffer->slice(0, sizeof seen),
                                      shard.slice(where.bucket * sizeof seen, sizeof seen));
  if (!read) co_return read.error();
  std::memcpy(&seen, buffer->bytes().data(), sizeof seen);
  if (seen.checksum != seen.digest()) co_return lookup::raced;

  for (const slot& each : seen.slots) {
    if (each.tag != where.tag || each.place == 0) continue;
    if (each.size < sizeof(entry_header) || each.size > max_entry_bytes)
      co_return lookup::ask_the_server;
    if (each.size > buffer->size()) buffer = co_await acquire_large_buffer();
    if (!buffer) co_return buffer.error();

    const adverb::registered_slice into = buffer->slice(0, each.size);
    ++counted_.reads;
    read = co_await channel().read(into, shard.slice(each.place * unit_bytes, each.size));
    if (!read) co_return read.error();
    if (!verify_(into.bytes(), each)) co_return lookup::raced;
    if (const entry found = split_entry(into.bytes()); found.key == key) {
      value = found.value;
      co_return lookup::found;
    }
  }
  co_return seen.overflow != 0 ? lookup::ask_the_server : lookup::missing;
}

task<result<adverb::pooled_buffer>> client::acquire_large_buffer() {
  if (!large_buffers_) {
    auto made = adverb::buffer_pool::create(channel().domain(), for_large_entries);
    if (!made) co_return made.error();
    large_buffers_ = std::move(*made);
  }
  co_return co_await large_buffers_->acquire();
}

task<result<void>> client::set(std::string_view key, std::string_view value) {
  if (const result<void> fits = check_limits(key, value); !fits) co_return fits;
  const auto key_size = static_cast<std::uint16_t>(key.size());
  const std::array<std::span<const std::byte>, 3> parts{std::as_bytes(std::span{&key_size, 1}),
                                                        std::as_bytes(std::span{key}),
                                                        std::as_bytes(std::span{value})};
  const message request = message::copy_of(parts);
  const result<message> reply = co_await server_.call("set", request.bytes());
  if (!reply) co_return reply.error();
  co_return {};
}

task<result<bool>> client::del(std::string_view key) {
  if (const result<void> fits = check_limits(key); !fits) co_return fits.error();
  const result<message> reply = co_await server_.call("del", key);
  if (!reply) co_return reply.error();
  co_return reply->size() > 0;
}

}  // namespace kv
