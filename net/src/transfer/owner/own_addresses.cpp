#include "own_addresses.hpp"

#include <adverb/net/address.hpp>
#include <adverb/runtime/blocking.hpp>
#include <adverb/verbs/internal/gid.hpp>
#include <adverb/verbs/rdma_port.hpp>

#include <algorithm>

#include "transfer/protocol/transfer_wire.hpp"

namespace adverb::detail::transfers {
namespace {

/// One for each port, of those that a listener at `wildcard` serves.
std::vector<std::string> port_addresses(const address& wildcard,
                                        const std::vector<rdma_port>& ports) {
  std::vector<const rdma_port*> chosen;
  std::vector<std::string> addresses;
  for (const rdma_port& port : ports) {
    const auto is_same_port = [&port](const rdma_port* other) {
      return other->device == port.device && other->number == port.number;
    };
    if (port.gid_type == IBV_GID_TYPE_IB || is_link_local(port.gid) ||
        (!is_ipv4(port.gid) && wildcard.host() != "::") ||
        std::ranges::any_of(chosen, is_same_port)) {
      continue;
    }
    const result<socket_address> ip = socket_address::parse(to_string(port.gid), wildcard.port());
    if (!ip) continue;
    chosen.push_back(&port);
    addresses.push_back((wildcard.transport() ? "rdma://" : "") + ip->to_string());
  }
  return addresses;
}

}  // namespace

task<std::vector<std::string>> addresses_for_peers(std::vector<std::string> bound,
                                                   queue_pair_options options) {
  std::vector<std::string> all = bound;
  for (const std::string& each : bound) {
    const result<address> at = address::parse(each);
    if (!at || (at->host() != "0.0.0.0" && at->host() != "::") ||
        at->transport().value_or(transport::rdma) != transport::rdma) {
      continue;
    }
    const auto list = [&options] { return rdma_port::list(options); };
    const result<std::vector<rdma_port>> ports = co_await run_blocking(list);
    if (!ports) continue;
    const std::vector<std::string> more = port_addresses(*at, *ports);
    if (more.size() > 1) all.insert(all.end(), more.begin(), more.end());
  }
  all.resize(std::min(all.size(), max_addresses));
  co_return all;
}

}  // namespace adverb::detail::transfers
