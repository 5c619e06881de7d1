#pragma once

#include <adverb/runtime/result.hpp>
#include <adverb/verbs/device.hpp>
#include <adverb/verbs/queue_pair_address.hpp>
#include <adverb/verbs/queue_pair_options.hpp>

#include <infiniband/verbs.h>

#include <cstdint>
#include <vector>

namespace adverb {

/// An active InfiniBand or RoCE port of this host with one of its GIDs: one end of a path.
struct rdma_port {
  /// Those that `transports`, `devices`, `gid` and `pkey` allow, best first: routable GIDs, then
  /// devices on the calling thread's NUMA node, then IPv4. Unless `gid` is an index, a port gives
  /// its RoCE v1 GIDs only if it has no others. It blocks while it queries the devices.
  /// Errors: invalid_argument, which lists what this host has, if they name something else.
  static result<std::vector<rdma_port>> list(const queue_pair_options& options = {});

  adverb::device device;
  std::uint8_t number = 0;
  std::uint8_t gid_index = 0;
  rdma_gid gid{};
  ibv_gid_type gid_type = IBV_GID_TYPE_IB;
  std::uint16_t lid = 0;
  std::uint16_t pkey_index = 0;
  std::uint16_t mtu_bytes = 0;
  bool needs_grh = false;  ///< As in `queue_pair_address`.
};

}  // namespace adverb
