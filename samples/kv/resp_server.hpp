#pragma once

#include <adverb/adverb.hpp>

#include "kv/store.hpp"

namespace kv {

struct resp_options {
  /// What the clients share for their requests and replies, beyond a little of their own.
  std::size_t budget_bytes = std::size_t{256} << 20U;
  /// What a client must give with AUTH.
  std::optional<adverb::shared_secret> secret;
};

/// Where Redis clients come in. Either may be missing.
struct resp_listeners {
  std::optional<adverb::socket_listener> tcp = {};
  /// For Valkey's RDMA protocol.
  std::optional<adverb::listener> rdma = {};
};

/// Listens for clients of Valkey's RDMA protocol.
/// Errors: those of `adverb::listen`; unsupported, if no device at `local` has immediate data.
adverb::task<adverb::result<adverb::listener>> listen_for_valkey(adverb::socket_address local);

/// Serves Redis clients on the store's cores, until it is stopped.
adverb::task<void> serve_resp(resp_listeners listeners, store& data, resp_options options = {});

}  // namespace kv
