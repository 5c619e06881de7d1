#pragma once

#include <adverb/adverb.hpp>

#include <optional>
#include <string>
#include <string_view>

namespace kv {

/// The prefix for the address of a server that speaks Valkey's RDMA protocol.
inline constexpr std::string_view valkey_scheme = "valkey-rdma://";

/// `adverb-kv get`, `set` and `del`, on a store or on a Valkey server. They throw for a bad secret
/// file or unreadable input, and `get` throws for a missing key.
struct key_command {
  adverb::task<adverb::result<void>> get(std::string address) const;
  adverb::task<adverb::result<void>> set(std::string address) const;
  adverb::task<adverb::result<void>> del(std::string address) const;

  std::optional<std::string> secret_file;
  std::optional<std::string> key;
  std::optional<std::string> value;
};

}  // namespace kv
