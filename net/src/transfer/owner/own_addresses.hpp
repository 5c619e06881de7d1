#pragma once

#include <adverb/runtime/task.hpp>
#include <adverb/verbs/queue_pair_options.hpp>

#include <string>
#include <vector>

namespace adverb::detail::transfers {

/// What an engine tells its peers: the addresses that it has `bound`, in that order. On a host with
/// several RoCE ports, a wildcard is followed at the end by each port's own address.
task<std::vector<std::string>> addresses_for_peers(std::vector<std::string> bound,
                                                   queue_pair_options options);

}  // namespace adverb::detail::transfers
