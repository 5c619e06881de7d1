#pragma once

#include <adverb/verbs/internal/gid.hpp>

#include <algorithm>
#include <cstdint>
#include <span>
#include <tuple>
#include <vector>

#include "transport/transport_list.hpp"

namespace adverb::detail {

/// A path to try, as places in the two ends' lists.
struct port_pair {
  std::uint8_t local;
  std::uint8_t remote;
  /// The ends are in one subnet, or are the TCP connection's, so silence is likely to be a loss.
  bool is_expected_to_work;
};

/// One pair of GIDs for each pair of physical ports that could reach each other, best first.
inline std::vector<port_pair> pair_ports(std::span<const listed_port> local,
                                         std::span<const listed_port> remote) {
  std::vector<port_pair> pairs;
  for (std::size_t i = 0; i < local.size(); ++i) {
    for (std::size_t j = 0; j < remote.size(); ++j) {
      const listed_port& near = local[i];
      const listed_port& far = remote[j];
      if (near.type != far.type || is_ipv4(near.gid) != is_ipv4(far.gid) ||
          is_link_local(near.gid) != is_link_local(far.gid))
        continue;
      // All hosts have link-local addresses in one subnet, whether or not they share a link.
      const bool share_subnet = subnet{near.gid, near.subnet_bits}.contains(far.gid) &&
                                (near.type == IBV_GID_TYPE_IB || !is_link_local(near.gid));
      pairs.push_back({static_cast<std::uint8_t>(i), static_cast<std::uint8_t>(j),
                       share_subnet || (near.is_addressed && far.is_addressed)});
    }
  }
  std::ranges::sort(pairs, {}, [&](const port_pair& pair) {
    const listed_port& near = local[pair.local];
    const listed_port& far = remote[pair.remote];
    // After a failure both ends change their port first, as either may be the one that is dead.
    return std::tuple{!pair.is_expected_to_work,
                      !far.is_addressed,
                      !near.is_addressed,
                      near.physical_port != far.physical_port,
                      pair.local,
                      pair.remote};
  });

  std::vector<port_pair> distinct;
  for (const port_pair& pair : pairs) {
    const auto has_same_ports = [&](const port_pair& other) {
      return local[other.local].physical_port == local[pair.local].physical_port &&
             remote[other.remote].physical_port == remote[pair.remote].physical_port;
    };
    if (std::ranges::none_of(distinct, has_same_ports)) distinct.push_back(pair);
  }
  return distinct;
}

}  // namespace adverb::detail
