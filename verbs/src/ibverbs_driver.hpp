#pragma once

#include <adverb/runtime/result.hpp>
#include <adverb/verbs/detail/driver.hpp>
#include <adverb/verbs/device.hpp>

#include <vector>

namespace adverb::detail {

result<std::vector<device>> list_rdma_devices();

device_event copy_of(const ibv_async_event& event) noexcept;

void stop_blocking(int fd) noexcept;

}  // namespace adverb::detail
