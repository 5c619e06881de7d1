#pragma once

#include <adverb/runtime/result.hpp>
#include <adverb/verbs/internal/endpoint.hpp>

#include <memory>
#include <optional>

#include "cm_id.hpp"

namespace adverb::detail {

/// The endpoint for an id whose route is resolved, or for one that came with `request`.
result<std::unique_ptr<endpoint>> make_cm_endpoint(std::shared_ptr<cm_id> id,
                                                   std::optional<cm_event> request);

}  // namespace adverb::detail
