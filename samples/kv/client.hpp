#pragma once

#include <adverb/adverb.hpp>

#include <optional>
#include <string>
#include <string_view>

#include "kv/layout.hpp"
#include "kv/slot_cache.hpp"

namespace kv {

/// A connection to a store. Any number of coroutines may use it at once. The client, and the memory
/// that a call's arguments refer to, must outlive the call.
class client {
 public:
  using entry_check = bool (*)(std::span<const std::byte> bytes, const slot& source) noexcept;

  struct statistics {
    std::uint64_t reads = 0;      ///< One-sided READs.
    std::uint64_t retries = 0;    ///< GETs that restarted after a concurrent write.
    std::uint64_t fallbacks = 0;  ///< GETs that fell back to an RPC.
  };

  static adverb::task<adverb::result<client>> connect(std::string address,
                                                      adverb::channel_options options = {},
                                                      entry_check verify = verify_entry);

  /// Returns whether the key exists. If it does, its value is stored in `value`.
  adverb::task<adverb::result<bool>> get(std::string_view key, std::string& value);
  /// Errors: too_large; out_of_resources, if the store is full. Neither error changes the store.
  adverb::task<adverb::result<void>> set(std::string_view key, std::string_view value);
  /// Returns whether the key existed.
  adverb::task<adverb::result<bool>> del(std::string_view key);

  [[nodiscard]] adverb::channel& channel() const noexcept { return server_.channel(); }
  [[nodiscard]] const statistics& counted() const noexcept { return counted_; }

 private:
  /// The outcome of one READ within a GET.
  enum class lookup : std::uint8_t { found, missing, read_the_entry, raced, ask_the_server };

  client(adverb::rpc_client server, geometry shape, adverb::remote_slice memory,
         adverb::buffer_pool small, entry_check verify, bool may_cache)
      : server_(std::move(server)),
        shape_(shape),
        memory_(memory),
        small_buffers_(std::move(small)),
        verify_(verify),
        may_cache_(may_cache) {}

  static lookup look_at_bucket(std::span<const std::byte> bytes, key_location where,
                               std::optional<slot>& source) noexcept;
  lookup look_at_entry(std::span<const std::byte> bytes, const slot& source, bool from_cache,
                       std::string_view key, std::string& value);
  adverb::task<adverb::result<bool>> get_by_rpc(std::string_view key, std::string& value);
  adverb::task<adverb::result<adverb::pooled_buffer>> acquire_buffer(std::uint64_t size);

  adverb::rpc_client server_;
  geometry shape_;
  adverb::remote_slice memory_;
  adverb::buffer_pool small_buffers_;
  std::optional<adverb::buffer_pool> large_buffers_;
  entry_check verify_;
  bool may_cache_;
  slot_cache known_slots_;
  statistics counted_;
};

}  // namespace kv
