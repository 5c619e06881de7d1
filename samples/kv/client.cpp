#include "kv/client.hpp"

#include "kv/limits.hpp"

namespace kv {
namespace {

using adverb::message;
using adverb::result;
using adverb::task;

constexpr int tries_before_asking = 4;
// The size is not a power of two, so that the buffers don't all map to the same CPU cache sets.
constexpr adverb::buffer_pool_options for_small_entries{
    .buffer_size = 2048 + 64, .capacity = 256, .allowed = adverb::access::read_target};
constexpr adverb::buffer_pool_options for_large_entries{
    .buffer_size = max_entry_bytes, .capacity = 2, .allowed = adverb::access::read_target};

}  // namespace

task<result<client>> client::connect(std::string address, adverb::channel_options options,
                                     entry_check verify) {
  options.connection.outgoing_reads = 128;
  ADVERB_CO_TRY(adverb::rpc_client server, co_await adverb::rpc_client::connect(address, options));
  ADVERB_CO_TRY(const message layout, co_await server.call("layout", spoils_old_entries));
  constexpr std::size_t layout_size = layout_bytes{}.size();
  if (layout.size() < layout_size) {
    co_return adverb::error{adverb::errc::protocol_violation, "connect to"}
        .with_peer(address)
        .with_cause("it is no store");
  }
  geometry shape{};
  std::memcpy(&shape, layout.bytes().data(), sizeof shape);
  ADVERB_CO_TRY(const adverb::remote_slice memory,
                adverb::remote_slice::decode(
                    layout.bytes().subspan(sizeof shape, adverb::remote_slice::wire_size)));

  ADVERB_CO_TRY(auto buffers,
                adverb::buffer_pool::create(server.channel().domain(), for_small_entries));
  const bool may_cache = layout.text().substr(layout_size) == spoils_old_entries;
  co_return client{std::move(server), shape, memory, std::move(buffers), verify, may_cache};
}

// Flattened, since g++ inlines little into a coroutine.
[[gnu::flatten]] task<result<bool>> client::get(std::string_view key, std::string& value) {
  if (key.size() > max_key_bytes) co_return check_limits(key).error();
  const key_location where = shape_.locate(key);
  if (known_slots_.is_large()) {
    // A CPU cache miss would cost as much as a READ, so other GETs run during the prefetch.
    known_slots_.prefetch(where.tag);
    co_await adverb::yield();
  }
  std::optional<slot> source = known_slots_.find(where.tag);
  bool from_cache = source.has_value();
  std::optional<adverb::pooled_buffer> buffer = small_buffers_.try_acquire();

  // Each round is one READ: of the bucket, or of the entry that `source` points to.
  for (int tries = 0; tries < tries_before_asking;) {
    const std::uint64_t size = source ? source->size : sizeof(bucket);
    if (!buffer || size > buffer->size()) {
      ADVERB_CO_TRY(buffer, co_await acquire_buffer(size));
    }
    const adverb::registered_slice into = buffer->slice(0, size);
    const std::uint64_t offset =
        (where.shard * shape_.shard_bytes) +
        (source ? source->place * unit_bytes : where.bucket * sizeof(bucket));
    ++counted_.reads;
    ADVERB_CO_TRY(co_await channel().read(into, memory_.slice(offset, size)));

    const lookup outcome = source ? look_at_entry(into.bytes(), *source, from_cache, key, value)
                                  : look_at_bucket(into.bytes(), where, source);
    if (outcome == lookup::found || outcome == lookup::missing) co_return outcome == lookup::found;
    if (std::exchange(from_cache, false)) {
      known_slots_.forget(where.tag);
      source.reset();
    } else if (outcome == lookup::ask_the_server) {
      break;
    } else if (outcome == lookup::raced) {
      source.reset();
      ++tries;
      ++counted_.retries;
    }
  }
  co_return co_await get_by_rpc(key, value);
}

client::lookup client::look_at_bucket(std::span<const std::byte> bytes, key_location where,
                                      std::optional<slot>& source) noexcept {
  const auto& seen = *reinterpret_cast<const bucket*>(bytes.data());
  if (seen.checksum != seen.digest()) return lookup::raced;
  for (const slot& each : seen.slots) {
    if (each.tag != where.tag || each.place == 0) continue;
    source = each;
    return each.size >= sizeof(entry_header) && each.size <= max_entry_bytes
               ? lookup::read_the_entry
               : lookup::ask_the_server;
  }
  return seen.overflow != 0 ? lookup::ask_the_server : lookup::missing;
}

client::lookup client::look_at_entry(std::span<const std::byte> bytes, const slot& source,
                                     bool from_cache, std::string_view key, std::string& value) {
  if (!verify_(bytes, source)) return lookup::raced;
  const entry found = split_entry(bytes);
  // Two keys in a bucket may have the same tag.
  if (found.key != key) return lookup::ask_the_server;
  value = found.value;
  if (may_cache_ && !from_cache) known_slots_.remember(source);
  return lookup::found;
}

task<result<bool>> client::get_by_rpc(std::string_view key, std::string& value) {
  ++counted_.fallbacks;
  ADVERB_CO_TRY(const message reply, co_await server_.call("get", key));
  if (reply.size() > 0) value = reply.text().substr(1);
  co_return reply.size() > 0;
}

task<result<adverb::pooled_buffer>> client::acquire_buffer(std::uint64_t size) {
  if (size <= for_small_entries.buffer_size) co_return co_await small_buffers_.acquire();
  if (!large_buffers_) {
    ADVERB_CO_TRY(large_buffers_,
                  adverb::buffer_pool::create(channel().domain(), for_large_entries));
  }
  co_return co_await large_buffers_->acquire();
}

task<result<void>> client::set(std::string_view key, std::string_view value) {
  ADVERB_CO_TRY(check_limits(key, value));
  const auto key_size = static_cast<std::uint16_t>(key.size());
  const std::array<std::span<const std::byte>, 3> parts{std::as_bytes(std::span{&key_size, 1}),
                                                        std::as_bytes(std::span{key}),
                                                        std::as_bytes(std::span{value})};
  const message request = message::copy_of(parts);
  ADVERB_CO_TRY(co_await server_.call("set", request.bytes()));
  co_return {};
}

task<result<bool>> client::del(std::string_view key) {
  ADVERB_CO_TRY(check_limits(key));
  ADVERB_CO_TRY(const message reply, co_await server_.call("del", key));
  co_return reply.size() > 0;
}

}  // namespace kv
