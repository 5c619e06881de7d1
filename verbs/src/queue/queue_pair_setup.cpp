#include <adverb/verbs/internal/queue_pair_setup.hpp>

#include <array>

#include "queue_pair_state.hpp"

namespace adverb::detail {

queue_pair_setup::queue_pair_setup(const queue_pair_options& given) : options(given) {
  if (given.receive_queue != nullptr) {
    receive_queue = shared_receive_state::of(*given.receive_queue);
    domain = (*receive_queue)->domain();
  }
  if (given.domain != nullptr) domain = *given.domain;
  options.domain = nullptr;
  options.receive_queue = nullptr;
}

result<void> queue_pair_setup::check() const {
  const std::array rules{
      std::pair{options.send_depth >= 1, "send_depth must be at least 1"},
      std::pair{options.receive_depth >= 1, "receive_depth must be at least 1"},
      std::pair{options.max_elements >= 1 && options.max_elements <= most_elements,
                "max_elements must be from 1 to 16"},
      std::pair{options.bulk_piece_bytes >= 1, "bulk_piece_bytes must be at least 1"},
      std::pair{options.outgoing_reads >= 1, "outgoing_reads must be at least 1"},
      std::pair{options.incoming_reads >= 1, "incoming_reads must be at least 1"},
      std::pair{options.rnr_retry <= rnr_retry_forever, "rnr_retry must be from 0 to 7"},
      // Soft-RoCE takes 7 to mean for ever, and would never notice a dead peer.
      std::pair{options.retry <= 6, "retry must be from 0 to 6"},
      std::pair{options.ack_timeout > duration::zero(), "ack_timeout must be positive"},
      std::pair{options.timeout > duration::zero(), "timeout must be positive"},
      std::pair{options.grace_period >= duration::zero(), "grace_period must not be negative"},
  };
  for (const auto& [holds, rule] : rules) {
    if (!holds) return error{errc::invalid_argument}.with_cause(rule);
  }
  return {};
}

result<void> check_private_data(std::span<const std::byte> data, std::size_t limit) {
  if (data.size() <= limit) return {};
  return error{errc::too_large}.with_cause("the private data has {} bytes, and may have {}",
                                           data.size(), limit);
}

result<queue_pair> make_queue_pair(std::unique_ptr<endpoint> connection,
                                   const queue_pair_setup& setup) {
  result<protection_domain> domain =
      setup.domain ? *setup.domain : protection_domain::create({&connection->info.local_device, 1});
  if (!domain) {
    connection->refuse_if_short(domain.error());
    return domain.error();
  }
  auto state = make_counted<queue_pair_state>(std::move(connection), *domain, setup.options);
  if (const result<void> opened = state->open(setup.receive_queue); !opened) {
    state->refuse_if_short(opened.error());
    return opened.error();
  }
  return queue_pair{std::move(state)};
}

}  // namespace adverb::detail
