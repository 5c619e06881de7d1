#include "kv/shard.hpp"

#include <adverb/runtime/try.hpp>

#include <algorithm>
#include <atomic>

#include "kv/limits.hpp"

namespace kv {
namespace {

bool is_free(const slot& one) noexcept { return one.place == 0; }

/// Publishes a bucket's changes to readers. The bucket's entries must already be written.
void seal(bucket& changed) noexcept {
  std::atomic_ref{changed.checksum}.store(changed.digest(), std::memory_order_release);
}

adverb::error store_is_full() {
  return adverb::error{adverb::errc::out_of_resources}
      .with_cause("the store is full")
      .with_remedy("delete keys, or serve with more --memory");
}

}  // namespace

/// If no slot matches, the returned position has the last bucket and no slot.
template <class Wanted>
shard::position shard::search(key_location where, Wanted wanted) const noexcept {
  for (position at{.owner = home_of(where)};; at = {at.owner, bucket_at(at.owner->overflow)}) {
    for (slot& each : at.owner->slots) {
      if (wanted(each)) return {at.previous, at.owner, &each};
    }
    if (at.owner->overflow == 0) return at;
  }
}

shard::position shard::find(key_location where, std::string_view key) const noexcept {
  return search(where, [&](const slot& each) {
    return each.tag == where.tag && !is_free(each) && split_entry(bytes_of(each)).key == key;
  });
}

std::optional<std::string_view> shard::get(key_location where,
                                           std::string_view key) const noexcept {
  const position at = find(where, key);
  if (at.found == nullptr) return std::nullopt;
  return split_entry(bytes_of(*at.found)).value;
}

adverb::result<void> shard::set(key_location where, std::string_view key, std::string_view value) {
  ADVERB_TRY(check_limits(key, value));
  position at = find(where, key);
  const slot old = at.found != nullptr ? *at.found : slot{};
  const auto size = static_cast<std::uint32_t>(sizeof(entry_header) + key.size() + value.size());
  std::uint32_t place =
      !is_free(old) && heap::same_block(old.size, size) ? old.place : heap_.allocate(size);
  if (place == 0 && size < old.size) {
    // A full store still accepts a shorter value, because it fits in the old value's block.
    spoil_entry(old);
    heap_.free(std::exchange(at.found->place, 0));
    place = heap_.allocate(size);
  }
  if (place == 0) return store_is_full();
  if (at.found == nullptr) {
    at = make_room(where);
    if (at.found == nullptr) return heap_.free(place), store_is_full();
    ++size_;
  }

  const slot fresh{where.tag, place, size, ++last_version_};
  write_entry(fresh, key, value);
  const slot replaced = std::exchange(*at.found, fresh);
  const bool moved = !is_free(replaced) && replaced.place != place;
  if (moved) spoil_entry(replaced);
  seal(*at.owner);
  if (moved) heap_.free(replaced.place);
  return {};
}

bool shard::erase(key_location where, std::string_view key) noexcept {
  const position at = find(where, key);
  if (at.found == nullptr) return false;
  const slot old = std::exchange(*at.found, {});
  spoil_entry(old);
  seal(*at.owner);
  heap_.free(old.place);
  if (at.previous != nullptr && std::ranges::all_of(at.owner->slots, is_free)) {
    heap_.free(
        static_cast<std::uint32_t>(std::exchange(at.previous->overflow, at.owner->overflow)));
    seal(*at.previous);
  }
  --size_;
  return true;
}

shard::position shard::make_room(key_location where) noexcept {
  const position at = search(where, is_free);
  if (at.found != nullptr) return at;
  const std::uint32_t place = heap_.allocate(sizeof(bucket));
  if (place == 0) return {};
  bucket& added = *bucket_at(place) = {};
  at.owner->overflow = place;
  seal(*at.owner);
  return {at.owner, &added, added.slots.data()};
}

void shard::write_entry(const slot& target, std::string_view key,
                        std::string_view value) const noexcept {
  const std::span<std::byte> bytes = bytes_of(target);
  entry_header header{0, target.version, static_cast<std::uint32_t>(key.size())};
  std::memcpy(bytes.data(), &header, sizeof header);
  std::ranges::copy(
      value, std::ranges::copy(key, reinterpret_cast<char*>(bytes.data()) + sizeof header).out);
  header.checksum = entry_digest(bytes);
  std::memcpy(bytes.data(), &header.checksum, sizeof header.checksum);
}

void shard::spoil_entry(const slot& used) const noexcept { bytes_of(used).front() ^= std::byte{1}; }

void shard::prefetch_bucket(key_location where) const noexcept {
  __builtin_prefetch(home_of(where));
  __builtin_prefetch(&home_of(where)->slots.back());
}

void shard::prefetch_entry(key_location where) const noexcept {
  for (const slot& each : home_of(where)->slots) {
    if (each.tag != where.tag || is_free(each)) continue;
    __builtin_prefetch(&bytes_of(each).front());
    __builtin_prefetch(&bytes_of(each).back());
  }
}

bucket* shard::home_of(key_location where) const noexcept {
  return reinterpret_cast<bucket*>(memory_.data()) + where.bucket;
}

bucket* shard::bucket_at(std::uint64_t place) const noexcept {
  return reinterpret_cast<bucket*>(&memory_[place * unit_bytes]);
}

std::span<std::byte> shard::bytes_of(const slot& used) const noexcept {
  return memory_.subspan(used.place * unit_bytes, used.size);
}

}  // namespace kv
