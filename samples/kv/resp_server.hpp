#pragma once

#include <adverb/adverb.hpp>

#include "kv/store.hpp"

namespace kv {

struct resp_options {
  /// The memory that all clients share for requests and replies, beyond a small allowance each.
  std::size_t budget_bytes = std::size_t{256} << 20U;
  /// The password that a client must send with AUTH.
  std::optional<adverb::shared_secret> secret;
};

/// The listeners for Redis clients. Either may be absent.
struct resp_listeners {
  std::optional<adverb::socket_listener> tcp = {};
  /// For Valkey's RDMA protocol.
  std::optional<adverb::listener> rdma = {};
};

/// Listens for clients of Valkey's RDMA protocol.
/// Errors: those of `adverb::listen`; unsupported, if no device at `local` has immediate data.
adverb::task<adverb::result<adverb::listener>> listen_for_valkey(adverb::socket_address local);

/// Serves Redis clients on the store's cores, until cancelled.
adverb::task<void> serve_resp(resp_listeners listeners, store& data, resp_options options = {});

}  // namespace kv
