#pragma once

#include <infiniband/verbs.h>

#include <cstddef>

namespace bench {

/// From now on, the SENDs of each of the next two queue pairs to post on `device` land at once in
/// the other's receives. The device itself only connects them. Any other request aborts.
///
/// The entry points are in the namespace `uncounted`, by which callgrind is told to leave them out.
void replace_data_path(ibv_context& device) noexcept;

[[nodiscard]] std::size_t sends_delivered() noexcept;

}  // namespace bench
