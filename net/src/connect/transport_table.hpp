#pragma once

#include <adverb/verbs/transport.hpp>

#include <algorithm>
#include <array>

#include "transport/transport.hpp"

namespace adverb::detail {

/// How to connect and listen over one transport. Its addresses are either IP addresses or names,
/// and the other pair of functions is null.
struct transport_calls {
  transport way;
  decltype(&reach_by_tcp) reach_ip = nullptr;
  decltype(&listen_by_tcp) listen_at_ip = nullptr;
  decltype(&reach_by_shm) reach_name = nullptr;
  decltype(&listen_by_shm) listen_at_name = nullptr;
};

inline const transport_calls& calls_of(transport way) noexcept {
  static constexpr std::array<transport_calls, 4> table{{
      {.way = transport::rdma, .reach_ip = reach_by_rdma, .listen_at_ip = listen_by_rdma},
      {.way = transport::tcp, .reach_ip = reach_by_tcp, .listen_at_ip = listen_by_tcp},
      {.way = transport::shm, .reach_name = reach_by_shm, .listen_at_name = listen_by_shm},
      {.way = transport::sim, .reach_name = reach_by_sim, .listen_at_name = listen_by_sim},
  }};
  return *std::ranges::find(table, way, &transport_calls::way);
}

}  // namespace adverb::detail
