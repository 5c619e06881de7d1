#pragma once

#include "support/channel_pair.hpp"

namespace adverb::test {

/// Checks that a message, a small WRITE, a READ and a flush each take effect after all of an
/// earlier WRITE of `size` bytes, which is still under way when they start.
task<> check_order_behind_a_write(channel_pair& link, std::size_t size);

}  // namespace adverb::test
