#pragma once

#include <adverb/verbs/internal/endpoint.hpp>
#include <adverb/verbs/internal/queue_pair_setup.hpp>

#include <memory>

namespace adverb::detail {

struct pending_connection {
  connection_info info;
  std::unique_ptr<endpoint> unanswered;
  queue_pair_setup listener_setup;
};

}  // namespace adverb::detail
