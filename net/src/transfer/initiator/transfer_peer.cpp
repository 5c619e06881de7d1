#include <adverb/net/transfer_peer.hpp>
#include <adverb/runtime/internal/out_of_memory.hpp>

#include "peer_state.hpp"
#include "running_transfer.hpp"
#include "transfer/protocol/lease_token.hpp"

namespace adverb {
namespace detail::transfers {
namespace {

task<result<remote_segment>> open_segment(counted_ptr<peer_state> peer, std::string name) {
  constexpr literal operation = "open a segment of";
  const activity doing{operation, &peer->address};
  co_await describe_as{doing};
  if (name.empty() || name.size() > max_name_bytes) {
    co_return peer->with_context(
        error{errc::invalid_argument}.with_cause("a name has from 1 to {} bytes", max_name_bytes),
        operation);
  }
  const request asked{.kind = request_kind::open, .text = name};
  auto answer = co_await peer->ask_for_keys(asked);
  // It was on its way to the run before.
  if (answer == errc::peer_restarted) answer = co_await peer->ask_for_keys(asked);
  if (answer) co_return remote_segment{answer->first};
  if (answer == errc::not_found) answer = answer.error().with_cause("it has none named {:?}", name);
  co_return peer->with_context(answer.error(), operation);
}

task<result<void>> release_lease(counted_ptr<peer_state> peer, result<lease_identity> lease) {
  constexpr literal operation = "release a lease of";
  const activity doing{operation, &peer->address};
  co_await describe_as{doing};
  if (!lease) co_return peer->with_context(lease.error(), operation);
  const request asked{.kind = request_kind::release,
                      .run = lease->run,
                      .segment = lease->segment,
                      .lease = lease->serial};
  const result<reply> answer = co_await peer->requests.call(asked);
  if (!answer) co_return peer->with_context(answer.error(), operation);
  co_return {};
}

/// The task catches for itself.
template <class Start>
task<result<void>> if_memory_allows(Start start) try {
  return start();
} catch (const std::bad_alloc&) {
  return task<result<void>>{no_frame{}};
}

template <class Plan>
task<result<void>> transfer_once(const counted_ptr<peer_state>& peer, opcode kind, const Plan& plan,
                                 const transfer_options& options) {
  return if_memory_allows([&] {
    return start_transfer(peer, checked_plan::make(kind, plan, peer->settings.domain), kind,
                          options);
  });
}

template <class Plan>
result<prepared_transfer> prepare_transfer(const counted_ptr<peer_state>& peer, opcode kind,
                                           const Plan& plan) {
  return or_out_of_memory(operation_of(kind), [&]() -> result<prepared_transfer> {
    result<counted_ptr<checked_plan>> made = checked_plan::make(kind, plan, peer->settings.domain);
    if (!made) return peer->with_context(made.error(), operation_of(kind));
    return prepared_transfer{peer, std::move(*made)};
  });
}

}  // namespace
}  // namespace detail::transfers

namespace transfers = detail::transfers;

task<result<transfer_peer>> transfer_peer::connect(const protection_domain& domain,
                                                   std::string_view to,
                                                   const rail_options& options) {
  return detail::or_out_of_memory("connect", [&] {
    return transfers::peer_state::connect({domain, options}, std::string{to});
  });
}

task<result<remote_segment>> transfer_peer::open(std::string_view name) {
  return detail::or_out_of_memory("open a segment", [&] {
    return transfers::open_segment(state_.share(),
                                   std::string{name.substr(0, transfers::max_name_bytes + 1)});
  });
}

task<result<void>> transfer_peer::read(const page_plan& plan, const transfer_options& options) {
  return transfers::transfer_once(state_.share(), opcode::read, plan, options);
}

task<result<void>> transfer_peer::read(const range_plan& plan, const transfer_options& options) {
  return transfers::transfer_once(state_.share(), opcode::read, plan, options);
}

task<result<void>> transfer_peer::write(const page_plan& plan, const transfer_options& options) {
  return transfers::transfer_once(state_.share(), opcode::write, plan, options);
}

task<result<void>> transfer_peer::write(const range_plan& plan, const transfer_options& options) {
  return transfers::transfer_once(state_.share(), opcode::write, plan, options);
}

result<prepared_transfer> transfer_peer::prepare_read(const page_plan& plan) const {
  return transfers::prepare_transfer(state_.share(), opcode::read, plan);
}

result<prepared_transfer> transfer_peer::prepare_read(const range_plan& plan) const {
  return transfers::prepare_transfer(state_.share(), opcode::read, plan);
}

result<prepared_transfer> transfer_peer::prepare_write(const page_plan& plan) const {
  return transfers::prepare_transfer(state_.share(), opcode::write, plan);
}

result<prepared_transfer> transfer_peer::prepare_write(const range_plan& plan) const {
  return transfers::prepare_transfer(state_.share(), opcode::write, plan);
}

task<result<void>> transfer_peer::release(std::span<const std::byte> token) {
  return detail::or_out_of_memory("release a lease", [&] {
    const auto decoded = transfers::lease_token::decode(token);
    if (!decoded) return transfers::release_lease(state_.share(), decoded.error());
    return transfers::release_lease(state_.share(), decoded->identity);
  });
}

std::vector<rail_counters> transfer_peer::rails() const { return state_->counters(); }
std::uint64_t transfer_peer::mapped_bytes() const noexcept { return state_->mapped_bytes; }

task<result<void>> prepared_transfer::execute(const transfer_options& options) const {
  return transfers::if_memory_allows(
      [&] { return transfers::start_transfer(peer_, plan_, plan_->kind, options); });
}

}  // namespace adverb
