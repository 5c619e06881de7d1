#pragma once

#include <adverb/runtime/result.hpp>
#include <adverb/verbs/device.hpp>

#include <infiniband/verbs.h>

#include <vector>

// Which RDMA devices the process has open: one driver for each context of librdmacm's.

namespace adverb::detail {

result<std::vector<device>> list_rdma_devices();

/// The device for a context that librdmacm opened.
result<device> device_for(ibv_context* context);

/// Lets go of the devices that the kernel is removing, which waits for that.
void release_removed_devices() noexcept;

/// For before a call that may make librdmacm open its contexts, which a child of `fork` can't use.
void note_use_of_librdmacm() noexcept;

}  // namespace adverb::detail
