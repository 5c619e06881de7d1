#include <adverb/runtime/internal/slow_call.hpp>
#include <adverb/verbs/internal/domain_use.hpp>
#include <adverb/verbs/internal/queue_pair_setup.hpp>

#include <algorithm>
#include <array>

#include "queue_pair_state.hpp"

namespace adverb::detail {
namespace {

result<protection_domain> domain_for(const queue_pair_setup& setup, const device& on) {
  if (!setup.domain) return protection_domain::create({&on, 1});
  if (const result<void> used = start_using(*setup.domain, on); !used) return used.error();
  return *setup.domain;
}

queue_pair_options options_for(const queue_pair_setup& setup, const device& on) noexcept {
  queue_pair_options options = setup.options;
  // Elsewhere TCP does the retrying.
  if (!setup.retries_most || !on.capabilities().manual_connections) return options;
  options.retry = 7;
  // A lost packet must be sent again before anything gives up on it.
  if (options.grace_period == queue_pair_options{}.grace_period)
    options.grace_period = std::max<duration>(options.grace_period, 3 * options.ack_timeout);
  return options;
}

/// Tells a peer that has asked to connect of a shortage, if `failure` is one.
error refuse(auto& connection, const error& failure) noexcept {
  connection.refuse_if_short(failure);
  return failure;
}

}  // namespace

queue_pair_setup::queue_pair_setup(const queue_pair_options& given)
    : options(given), fabric(fabric_settings::from(given)) {
  if (given.receive_queue != nullptr) {
    receive_queue = shared_receive_state::of(*given.receive_queue);
    domain = (*receive_queue)->domain();
  }
  if (given.domain != nullptr) domain = *given.domain;
  options.domain = nullptr;
  options.receive_queue = nullptr;
  options.devices = options.gid = {};
  if (fabric) options.type_of_service = fabric->traffic_class;
}

bool queue_pair_setup::can_use(const device& on) const noexcept {
  return !domain || (std::ranges::count(domain->devices(), on) > 0 &&
                     (!receive_queue || (*receive_queue)->check_member(*domain, on)));
}

void queue_pair_setup::ride_out(duration limit) noexcept {
  // Each timeout is also what a lost last packet costs, so it has a ceiling.
  constexpr duration longest_timeout = std::chrono::seconds{8};
  const queue_pair_options usual;
  if (options.ack_timeout != usual.ack_timeout || options.retry != usual.retry) return;
  options.ack_timeout = std::clamp<duration>(limit / 10, usual.ack_timeout, longest_timeout);
  retries_most = true;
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
  if (!fabric) return fabric.error();
  return {};
}

result<void> check_private_data(std::span<const std::byte> data, std::size_t limit) {
  if (data.size() <= limit) return {};
  return error{errc::too_large}.with_cause("the private data has {} bytes, and may have {}",
                                           data.size(), limit);
}

result<queue_pair> make_queue_pair(std::unique_ptr<endpoint> connection,
                                   const queue_pair_setup& setup) {
  const device on = connection->info.local_device;
  const result<protection_domain> domain = domain_for(setup, on);
  if (!domain) return refuse(*connection, domain.error());
  auto state =
      make_counted<queue_pair_state>(std::move(connection), *domain, options_for(setup, on));
  const result<void> opened = state->open(setup.receive_queue);
  if (!opened) return refuse(*state, opened.error());
  return queue_pair{std::move(state)};
}

task<result<queue_pair>> make_queue_pair_off_reactor(std::unique_ptr<endpoint> connection,
                                                     const queue_pair_setup& setup) {
  const device on = connection->info.local_device;
  if (!driver::of(on).is_slow) co_return make_queue_pair(std::move(connection), setup);
  const result<void> prepared = co_await prepare_domain(setup, on);
  if (!prepared) co_return refuse(*connection, prepared.error());
  const auto get_domain = [&] { return domain_for(setup, on); };
  const result<protection_domain> domain = co_await off_reactor(get_domain);
  if (!domain) co_return refuse(*connection, domain.error());

  auto state =
      make_counted<queue_pair_state>(std::move(connection), *domain, options_for(setup, on));
  const result<void> opened = co_await state->open_off_reactor(setup.receive_queue);
  if (!opened) co_return refuse(*state, opened.error());
  co_return queue_pair{std::move(state)};
}

task<result<void>> prepare_domain(const queue_pair_setup& setup, const device& on) {
  if (!setup.domain || is_using(*setup.domain, on)) co_return {};
  const auto outcome = std::make_shared<result<void>>();
  auto registering =
      run_slow_work([outcome, domain = *setup.domain, on] { *outcome = start_using(domain, on); },
                    running_job::abandon);
  const result<void> ran = co_await registering;
  if (!ran) co_return ran.error().with_cause("while registering memory with {}", on.name());
  co_return *outcome;
}

}  // namespace adverb::detail
