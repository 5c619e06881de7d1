#pragma once

#include <adverb/runtime/result.hpp>

#include <optional>
#include <span>
#include <string_view>

#include "kv/heap.hpp"
#include "kv/layout.hpp"

namespace kv {

/// One core's part of the store. Only that core calls it, while clients READ its memory.
class alignas(64) shard {
 public:
  /// `memory` must be zeros. Versions count on from `secret`, so that whoever supplies a value
  /// can't make it look like an entry that a client remembers in its place.
  shard(std::span<std::byte> memory, std::uint32_t buckets, std::uint32_t secret) noexcept
      : memory_(memory),
        heap_(memory, std::uint64_t{buckets} * sizeof(bucket)),
        last_version_(secret) {}

  /// The value lasts until the next change.
  [[nodiscard]] std::optional<std::string_view> get(key_location where,
                                                    std::string_view key) const noexcept;
  /// Errors, which change nothing: too_large; out_of_resources, if the shard is full.
  adverb::result<void> set(key_location where, std::string_view key, std::string_view value);
  /// Says whether the key was there.
  bool erase(key_location where, std::string_view key) noexcept;

  [[nodiscard]] std::uint64_t size() const noexcept { return size_; }

  /// Start fetching what a later call for this key will need: first the one, and then the other.
  void prefetch_bucket(key_location where) const noexcept;
  void prefetch_entry(key_location where) const noexcept;

 private:
  struct position {
    bucket* previous = nullptr;
    bucket* owner = nullptr;
    slot* found = nullptr;
  };

  [[nodiscard]] bucket* home_of(key_location where) const noexcept;
  [[nodiscard]] bucket* bucket_at(std::uint64_t place) const noexcept;
  [[nodiscard]] std::span<std::byte> bytes_of(const slot& used) const noexcept;
  template <class Wanted>
  [[nodiscard]] position search(key_location where, Wanted wanted) const noexcept;
  [[nodiscard]] position find(key_location where, std::string_view key) const noexcept;
  [[nodiscard]] position make_room(key_location where) noexcept;
  void write_entry(const slot& target, std::string_view key, std::string_view value) const noexcept;
  /// For clients that remember its slot. It must come before the bucket is sealed.
  void spoil_entry(const slot& used) const noexcept;

  std::span<std::byte> memory_;
  heap heap_;
  std::uint64_t size_ = 0;
  std::uint32_t last_version_;
};

}  // namespace kv
