#include "common/server.hpp"

#include "common/output.hpp"
#include "kv/commands.hpp"
#include "kv/methods.hpp"
#include "kv/resp_server.hpp"

namespace kv {
namespace {

/// An RDMA device pins registered memory, so the domain includes RDMA devices only if clients can
/// connect through them.
adverb::result<adverb::protection_domain> domain_for(const adverb::address& where) {
  const auto ip = adverb::socket_address::parse(where.host());
  const bool local = where.host() == "localhost" || (ip && ip->is_loopback());
  if (where.transport().value_or(adverb::transport::rdma) == adverb::transport::rdma && !local) {
    return adverb::protection_domain::create();
  }
  const adverb::device builtin = adverb::device::builtin();
  return adverb::protection_domain::create({&builtin, 1});
}

adverb::task<adverb::result<void>> serve_both(adverb::task<adverb::result<void>> native,
                                              resp_listeners listeners, store& data,
                                              resp_options options) {
  if (listeners.tcp) sample::announce(fmt::format("resp on {}", listeners.tcp->local_address()));
  if (listeners.rdma) sample::announce("resp on " + listeners.rdma->local_address());
  auto race = adverb::when_any(std::move(native), serve_resp(std::move(listeners), data, options));
  co_return std::get<0>((co_await race).results);
}

}  // namespace

adverb::task<adverb::result<void>> serve(std::string address, const server_options& options) {
  sample::server_process process;
  ADVERB_CO_TRY(const adverb::address where, adverb::address::parse(address));
  ADVERB_CO_TRY(const adverb::protection_domain domain, domain_for(where));
  store data{domain, options.memory, options.cores.group()};
  const adverb::rpc_server methods = methods_of(data);

  const adverb::channel_options setup{.max_message_bytes = max_entry_bytes + 1024,
                                      .connection = {.domain = &domain, .incoming_reads = 128},
                                      .secret = options.secret};
  ADVERB_CO_TRY(auto listener, co_await adverb::channel::listen(address, setup));
  auto serving = listener.serve(methods, {.reactors = &data.cores()});
  resp_listeners listeners;
  if (options.resp) {
    ADVERB_CO_TRY(listeners.tcp, adverb::socket_listener::listen(*options.resp));
  }
  if (options.resp_rdma) {
    ADVERB_CO_TRY(listeners.rdma, co_await listen_for_valkey(*options.resp_rdma));
  }
  if (listeners.tcp || listeners.rdma) {
    serving =
        serve_both(std::move(serving), std::move(listeners), data, {.secret = options.secret});
  }
  co_await process.run(listener.local_address(), std::move(serving), &data.cores());
  co_return {};
}

}  // namespace kv
