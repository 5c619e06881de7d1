#include "rail_settings.hpp"

#include <algorithm>

#include "transfer_wire.hpp"

namespace adverb::detail::transfers {

rail_settings::rail_settings(protection_domain its_domain, const rail_options& options)
    : domain(std::move(its_domain)),
      sources(options.sources.begin(), options.sources.end()),
      stall_limit(options.stall_limit),
      give_up_after(options.give_up_after),
      channel_(options.channel),
      devices_(options.channel.connection.devices),
      gid_(options.channel.connection.gid) {
  if (sources.empty() && channel_.connection.source) sources.push_back(*channel_.connection.source);
  channel_.connection.domain = nullptr;
  channel_.connection.receive_queue = nullptr;
  channel_.max_message_bytes = max_message_bytes;
  channel_.buffer_bytes = 256U << 10U;
}

result<void> rail_settings::check() const {
  const error invalid{errc::invalid_argument};
  if (stall_limit <= duration::zero()) return invalid.with_cause("stall_limit must be positive");
  if (give_up_after <= duration::zero())
    return invalid.with_cause("give_up_after must be positive");
  if (channel_.liveness_limit < std::chrono::milliseconds{10} ||
      channel_.liveness_limit > std::chrono::hours{24}) {
    return invalid.with_cause("liveness_limit must be from 10 ms to 24 h");
  }
  if (sources.size() <= max_addresses) return {};
  return error{errc::too_large}.with_cause("there are {} sources, and may be {}", sources.size(),
                                           max_addresses);
}

channel_options rail_settings::for_channel() const noexcept {
  channel_options options = channel_;
  options.connection.devices = devices_;
  options.connection.gid = gid_;
  return options;
}

queue_pair_options rail_settings::for_queue_pair() const noexcept {
  const queue_pair_options usual;
  queue_pair_options options = for_channel().connection;
  options.domain = &domain;
  options.receive_depth = 1;
  options.max_elements = 1;
  options.max_inline_bytes = 0;
  // Small pages fill a link only if many are under way. The device lowers the last two to its own.
  if (options.send_depth == usual.send_depth) options.send_depth = 256;
  if (options.outgoing_reads == usual.outgoing_reads) options.outgoing_reads = 128;
  if (options.incoming_reads == usual.incoming_reads) options.incoming_reads = 128;
  // A WRITE and the READ that flushes it are posted together.
  options.send_depth = std::max(options.send_depth, 2U);
  return options;
}

}  // namespace adverb::detail::transfers
