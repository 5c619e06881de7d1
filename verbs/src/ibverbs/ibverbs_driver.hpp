#pragma once

#include <adverb/runtime/result.hpp>
#include <adverb/verbs/device.hpp>
#include <adverb/verbs/internal/driver.hpp>

#include <memory>

#include "open_device.hpp"

namespace adverb::detail {

/// It works for as long as `opened` lives.
result<std::shared_ptr<driver>> make_ibverbs_driver(ibv_context* context,
                                                    const std::shared_ptr<open_device>& opened);

}  // namespace adverb::detail
