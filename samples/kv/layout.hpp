#pragma once

// The layout of the store's memory, which the server writes and clients READ. See docs/protocols.md
// for the byte formats.
//
// A key's hash selects a shard and a bucket in that shard. A slot of the bucket points to the key's
// entry. The server changes buckets and entries while clients READ them, so each has a checksum,
// and an entry repeats its slot's version. If both checksums are valid and the versions match, the
// entry has the value that the key had when the bucket was read. The server spoils (invalidates) an
// entry's checksum before it replaces or deletes the entry. A client that has cached a slot
// therefore needs to READ only the entry: a valid entry is current.

#include <adverb/verbs/remote_slice.hpp>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string_view>

namespace kv {

static_assert(std::endian::native == std::endian::little,
              "these structures go on the wire as they are");

inline constexpr std::size_t max_key_bytes = 1024;
inline constexpr std::size_t max_value_bytes = std::size_t{1} << 20U;
/// A place is an offset within a shard, in units of this many bytes.
inline constexpr std::uint64_t unit_bytes = 16;

struct slot {
  std::uint32_t tag;    ///< From the key's hash.
  std::uint32_t place;  ///< The entry's place, or 0 in a free slot.
  std::uint32_t size;
  std::uint32_t version;
};

struct bucket {
  /// Computes the checksum. It is 0 for a bucket of all zeros, so an unused bucket is valid.
  [[nodiscard]] std::uint64_t digest() const noexcept {
    static constexpr std::array<std::byte, 120> zeros{};
    static const std::uint64_t of_zeros = XXH3_64bits(zeros.data(), zeros.size());
    return XXH3_64bits(&overflow, zeros.size()) ^ of_zeros;
  }

  std::uint64_t checksum;
  std::uint64_t overflow;  ///< The place of the next bucket, or 0. Only the server follows it.
  std::array<slot, 7> slots;
};
static_assert(sizeof(bucket) == 128);

/// The start of an entry. The key and the value follow.
struct entry_header {
  std::uint64_t checksum;  ///< Covers the rest of the entry.
  std::uint32_t version;
  std::uint32_t key_size;
};

inline constexpr std::size_t max_entry_bytes =
    sizeof(entry_header) + max_key_bytes + max_value_bytes;

struct entry {
  std::string_view key;
  std::string_view value;
};

inline std::uint64_t entry_digest(std::span<const std::byte> bytes) noexcept {
  const auto covered = bytes.subspan(sizeof(std::uint64_t));
  return XXH3_64bits(covered.data(), covered.size());
}

/// Splits an entry without verifying it, but stays within `bytes`, which must hold a header.
inline entry split_entry(std::span<const std::byte> bytes) noexcept {
  entry_header header{};
  std::memcpy(&header, bytes.data(), sizeof header);
  std::string_view rest{reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  rest.remove_prefix(sizeof header);
  const std::string_view key = rest.substr(0, header.key_size);
  return {key, rest.substr(key.size())};
}

/// Whether `bytes` are an intact copy of the entry that `source` pointed to.
inline bool verify_entry(std::span<const std::byte> bytes, const slot& source) noexcept {
  entry_header header{};
  std::memcpy(&header, bytes.data(), sizeof header);
  return header.version == source.version && header.checksum == entry_digest(bytes);
}

struct key_location {
  std::uint32_t shard;
  std::uint32_t bucket;
  std::uint32_t tag;
};

/// The shards are contiguous. Each starts with its buckets, and the rest is its heap.
struct geometry {
  [[nodiscard]] key_location locate(std::string_view key) const noexcept {
    const XXH128_hash_t hash = XXH3_128bits_withSeed(key.data(), key.size(), seed);
    return {static_cast<std::uint32_t>(((hash.low64 >> 32U) * shards) >> 32U),
            static_cast<std::uint32_t>(((hash.high64 >> 32U) * buckets) >> 32U),
            static_cast<std::uint32_t>(hash.low64)};
  }

  std::uint64_t seed;
  std::uint64_t shard_bytes;
  std::uint32_t shards;
  std::uint32_t buckets;
};

/// A client sends this as the request of the method "layout", to ask whether the server spoils old
/// entries. A server that does appends it to the reply.
inline constexpr std::string_view spoils_old_entries = "s";

/// The reply to the method "layout".
using layout_bytes = std::array<std::byte, sizeof(geometry) + adverb::remote_slice::wire_size>;

}  // namespace kv
