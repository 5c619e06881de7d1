#include "kv/store.hpp"

#include <random>

namespace kv {
namespace {

geometry divide(std::uint64_t bytes, std::size_t shards, std::uint64_t seed) {
  constexpr std::uint64_t page_bytes = 4096;
  const std::uint64_t shard_bytes = bytes / shards / page_bytes * page_bytes;
  if (shard_bytes < 16 * page_bytes || shard_bytes > unit_bytes << 31U) {
    throw adverb::exception{
        adverb::error{adverb::errc::invalid_argument, "make the store"}.with_cause(
            "each core needs from 64 KiB to 32 GiB of memory")};
  }
  // Buckets take an eighth of the shard, which is one slot for every 128 bytes of the heap.
  return {.seed = seed,
          .shard_bytes = shard_bytes,
          .shards = static_cast<std::uint32_t>(shards),
          .buckets = static_cast<std::uint32_t>(shard_bytes / 8 / sizeof(bucket))};
}

/// A random seed prevents a client from choosing keys in advance that all hash to one bucket.
std::uint64_t secret_seed() {
  std::random_device entropy;
  return std::uniform_int_distribution<std::uint64_t>{}(entropy);
}

}  // namespace

store::store(const adverb::protection_domain& domain, std::uint64_t bytes,
             const adverb::reactor_group_options& cores)
    : store(domain, divide(bytes, cores.count, secret_seed())) {
  cores_.emplace(cores);
}

store::store(const adverb::protection_domain& domain, std::uint64_t bytes, std::uint64_t seed)
    : store(domain, divide(bytes, 1, seed)) {}

store::store(const adverb::protection_domain& domain, geometry shape)
    : shape_(shape),
      memory_(domain.allocate(shape_.shard_bytes * shape_.shards, adverb::access::remote_read)
                  .value()) {
  for (std::uint64_t start = 0; start < memory_.size(); start += shape_.shard_bytes) {
    shards_.emplace_back(memory_.bytes().subspan(start, shape_.shard_bytes), shape_.buckets,
                         static_cast<std::uint32_t>(shape_.seed));
  }
}

}  // namespace kv
