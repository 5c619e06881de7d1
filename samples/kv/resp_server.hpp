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

/// Serves Redis clients on the store's cores, until it is stopped.
adverb::task<void> serve_resp(adverb::socket_listener listener, store& data,
                              resp_options options = {});

}  // namespace kv
