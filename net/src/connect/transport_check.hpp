#pragma once

#include "transport/rdma/host_ports.hpp"
#include "transport/transport.hpp"

namespace adverb::detail {

/// Whether an address with this scheme, or with none, can be used with `setup`.
inline task<result<void>> check_transport(std::optional<transport> way,
                                          const queue_pair_setup& setup) {
  if (const result<void> in_scope = check_simulation_scope(way); !in_scope) co_return in_scope;
  const fabric_settings& settings = *setup.fabric;
  if (way && !settings.allows(*way)) {
    co_return error{errc::invalid_argument}.with_cause("the address demands {}, but {}", *way,
                                                       settings.explain_ban());
  }
  if (way.value_or(transport::rdma) != transport::rdma || !settings.allows(transport::rdma))
    co_return {};
  co_return co_await check_hardware_settings(setup);
}

}  // namespace adverb::detail
