#pragma once

#include <adverb/runtime/result.hpp>
#include <adverb/verbs/device.hpp>
#include <adverb/verbs/queue_pair_address.hpp>
#include <adverb/verbs/queue_pair_options.hpp>

#include <infiniband/verbs.h>

#include <cstdint>
#include <vector>

namespace adverb {

/// An active InfiniBand or RoCE port of this host, together with one of its GIDs. It is the local
/// end of a path.
struct rdma_port {
  /// Lists the ports that the options `transports`, `devices`, `gid` and `pkey` allow, best first.
  /// In order of priority, the ranking prefers routable GIDs, devices on the calling thread's NUMA
  /// node, InfiniBand over RoCE, and IPv4 over IPv6. A port's RoCE v1 GIDs are listed only if the
  /// options allow none of its RoCE v2 GIDs. The call blocks while it queries the devices.
  /// Errors: invalid_argument, if the options name a port, GID or partition that this host does not
  /// have. The message lists the available ones.
  static result<std::vector<rdma_port>> list(const queue_pair_options& options = {});

  adverb::device device;
  std::uint8_t number = 0;
  std::uint8_t gid_index = 0;
  rdma_gid gid{};
  ibv_gid_type gid_type = IBV_GID_TYPE_IB;
  std::uint16_t lid = 0;
  std::uint16_t pkey_index = 0;
  std::uint16_t mtu_bytes = 0;
  bool needs_grh = false;  ///< See `queue_pair_address::needs_grh`.
};

}  // namespace adverb
