#pragma once

#include <adverb/runtime/result.hpp>
#include <adverb/verbs/device.hpp>

#include <vector>

namespace adverb::detail {

result<std::vector<device>> list_rdma_devices();

}  // namespace adverb::detail
