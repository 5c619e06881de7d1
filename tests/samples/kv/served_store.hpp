#pragma once

#include "kv/client.hpp"
#include "kv/methods.hpp"
#include "support/channel_pair.hpp"

namespace adverb::test {

inline task<kv::client> kv_client_of(std::string address,
                                     kv::client::entry_check verify = kv::verify_entry) {
  co_return must(co_await kv::client::connect(address, usual_channel_options(), verify));
}

/// Serves a store on two cores while `use(address)` runs.
template <class Use>
task<> with_store(std::uint64_t bytes, Use& use) {
  const protection_domain domain = must(protection_domain::create());
  kv::store data{domain, bytes, {.count = 2, .reactor = {.wait = wait_policy::sleep}}};
  const rpc_server methods = kv::methods_of(data);
  channel_options options = usual_channel_options();
  options.connection.domain = &domain;
  channel_listener server = co_await listening_for_channels(options);
  co_await while_serving(server.serve(methods, {.reactors = &data.cores()}),
                         use(server.local_address()));
}

}  // namespace adverb::test
