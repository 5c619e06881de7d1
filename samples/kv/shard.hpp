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
  /// `memory` must be zeroed. Versions count up from `secret`, so that a client can't craft a value
  /// that looks like an entry which another client has cached at that place.
  shard(std::span<std::byte> memory, std::uint32_t buckets, std::uint32_t secret) noexcept
      : memory_(memory),
        heap_(memory, std::uint64_t{buckets} * sizeof(bucket)),
        last_version_(secret) {}

  /// The returned view is valid until the shard next changes.
  [[nodiscard]] std::optional<std::string_view> get(key_location where,
                                                    std::string_view key) const noexcept;
  /// Errors: too_large; out_of_resources, if the shard is full. Neither error changes the shard.
  adverb::result<void> set(key_location where, std::string_view key, std::string_view value);
  /// Returns whether the key existed.
  bool erase(key_location where, std::string_view key) noexcept;

  [[nodiscard]] std::uint64_t size() const noexcept { return size_; }

  /// Prefetch the memory that a later call for this key will need. Call `prefetch_bucket` first.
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
  /// Invalidates the entry for clients that have cached its slot. Call it before sealing the
  /// bucket.
  void spoil_entry(const slot& used) const noexcept;

  std::span<std::byte> memory_;
  heap heap_;
  std::uint64_t size_ = 0;
  std::uint32_t last_version_;
};

}  // namespace kv
