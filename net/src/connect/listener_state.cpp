#include "listener_state.hpp"

#include <adverb/runtime/internal/out_of_memory.hpp>
#include <adverb/runtime/log.hpp>
#include <adverb/runtime/stop.hpp>
#include <adverb/verbs/internal/port_scan.hpp>

#include <unistd.h>

#include <random>

#include "pending_connection.hpp"
#include "resolver.hpp"
#include "transport/rdma/host_ports.hpp"
#include "transport_check.hpp"
#include "transport_table.hpp"

namespace adverb::detail {
namespace {

/// So that a client on another host finds nobody there by that name.
std::string unique_shm_name() {
  std::random_device entropy;
  return fmt::format("{:08x}{:08x}{:08x}", entropy(), entropy(), entropy());
}

listener_identity random_identity() {
  listener_identity identity{};
  expects(::getentropy(identity.data(), identity.size()) == 0,
          "the kernel must supply random numbers");
  return identity;
}

}  // namespace

task<result<counted_ptr<listener_state>>> listener_state::open(result<address> where,
                                                               queue_pair_setup setup) {
  if (!where) co_return where.error().with_operation("listen");
  result<void> bound = setup.check();
  if (setup.receive_queue) {
    bound = error{errc::invalid_argument}
                .with_cause("a listener takes no shared receive queue")
                .with_remedy("give it to connection_request::prepare");
  }
  auto self = make_counted<listener_state>(std::move(setup));
  if (bound) bound = co_await check_transport(where->transport(), self->setup_);
  if (bound) bound = co_await self->bind(*where);
  if (!bound) co_return bound.error().with_operation("listen on").with_peer(where->to_string());
  self->on_shutdown_.enable();
  co_return self;
}

task<result<void>> listener_state::bind(const address& where) {
  const std::optional<transport> way = where.transport();
  const transport_calls& calls = calls_of(way.value_or(transport::tcp));
  if (calls.listen_at_name != nullptr) {
    promise_base* const self = co_await this_promise{};
    arrivals_.node = self->adverb_stop_state().node;
    result<std::unique_ptr<acceptor>> source = calls.listen_at_name(where.host(), arrivals_);
    if (!source) co_return source.error();
    sources_.push_back(std::move(*source));
    local_address_ = where.to_string();
    co_return {};
  }

  const auto candidates = co_await with_timeout(setup_.options.timeout, resolve(where));
  if (!candidates) co_return candidates.error();
  result<ip_acceptor> first = error{errc::name_not_found};
  for (const socket_address& candidate : *candidates) {
    first = co_await calls.listen_at_ip(candidate, setup_, arrivals_);
    // Going on to the name's next address would leave two servers behind one name.
    if (first || first == errc::address_in_use) break;
  }
  if (!first) co_return first.error();
  sources_.push_back(std::move(first->source));
  local_address_ = way ? with_scheme(*way, first->bound) : first->bound.to_string();
  if (way == transport::rdma) {
    const result<void> prepared = co_await prepare_device(first->bound);
    if (prepared != errc::no_device) co_return prepared;
  }
  if (way) co_return {};
  arrivals_.is_opening = true;
  const result<void> added = co_await add_alternatives(first->bound);
  arrivals_.is_opening = false;
  for (const auto& source : sources_) source->admit();
  co_return added;
}

task<result<void>> listener_state::add_alternatives(socket_address bound) {
  const fabric_settings& settings = *setup_.fabric;
  transport_list& listed = arrivals_.listed;
  listed = {absence::not_allowed, absence::not_allowed, 0, unique_shm_name(),
            !settings.allows(transport::tcp)};
  if (settings.allows(transport::shm)) {
    auto shm = listen_by_shm(listed.shm_name, arrivals_);
    listed.no_shm = shm ? absence::none : explain_absence(shm.error());
    if (shm) sources_.push_back(std::move(*shm));
  }
  result<void> rdma = error{errc::no_device}.with_cause(settings.explain_ban());
  if (settings.allows(transport::rdma)) rdma = co_await add_rdma(bound);
  if (rdma == errc::cancelled) co_return rdma;
  if (!rdma && listed.no_tcp && listed.no_shm != absence::none) {
    co_return rdma.error().with_remedy(fmt::format("tcp: {}", settings.explain_ban()));
  }
  co_return {};
}

task<result<void>> listener_state::add_rdma(socket_address bound) {
  transport_list& listed = arrivals_.listed;
  listed.no_rdma = bound.is_loopback() ? absence::on_loopback : absence::no_device;
  if (bound.is_loopback()) co_return error{errc::no_device}.with_cause("none serves loopback");
  arrivals_.has_scheme = false;
  // Even without a device, since one may come.
  if (setup_.fabric->sets_up_directly) sources_.push_back(listen_directly(setup_, arrivals_));
  if (!host_may_have_rdma()) co_return error{errc::no_device}.with_cause("this host has none");

  if (setup_.fabric->checks_identity) listed.identity = random_identity();
  result<ip_acceptor> by_cm = co_await listen_by_rdma(bound.with_port(0), setup_, arrivals_);
  if (by_cm == errc::cancelled) co_return by_cm.error();
  listed.no_rdma = by_cm ? absence::none : explain_absence(by_cm.error());
  if (by_cm) {
    listed.rdma_port = by_cm->bound.port();
    sources_.push_back(std::move(by_cm->source));
  }
  const result<void> prepared = co_await prepare_device(bound);
  if (!prepared && prepared != errc::cancelled) explain_absence(prepared.error());
  co_return by_cm&& prepared == errc::no_device ? result<void>{} : prepared;
}

task<result<void>> listener_state::prepare_device(socket_address bound) {
  const result<host_ports> found = co_await host_ports::find_off_reactor(setup_, bound);
  if (!found) co_return found.error();
  arrivals_.listed.has_rdma_device = !found->devices.empty();
  if (arrivals_.has_scheme) rdma_device_ = found->at_address;
  if (found->at_address) co_return co_await prepare_domain(setup_, *found->at_address);
  if (!found->ports.empty()) co_return co_await prepare_domain(setup_, found->ports.front().device);
  co_return error{errc::no_device}.with_cause("this host has no active port that may be used");
}

absence listener_state::explain_absence(const error& failure) const {
  if (failure == errc::no_device || failure == errc::invalid_address) return absence::no_device;
  log(failure.with_operation("open another transport beside").with_peer(local_address_));
  return absence::failed;
}

task<result<connection_request>> listener_state::take_request(counted_ptr<listener_state> self) {
  const activity doing{"accept on", &self->local_address_};
  co_await describe_as{doing};
  for (;;) {
    if (const std::optional<error>& down = self->arrivals_.interruption;
        down && !self->arrivals_.ended)
      co_return self->with_context(*down);
    const result<void> waited = co_await self->until_ready();
    if (!waited) co_return self->with_context(waited.error());
    if (auto next = self->try_take_request()) co_return std::move(*next);
  }
}

event::wait_operation listener_state::until_ready() noexcept {
  if (arrivals_.requests.empty() && !arrivals_.ended) arrivals_.changed.reset();
  return arrivals_.changed.wait();
}

std::optional<result<connection_request>> listener_state::try_take_request() noexcept {
  if (arrivals_.ended) return with_context(*arrivals_.ended);
  if (arrivals_.requests.empty()) return std::nullopt;
  std::unique_ptr<endpoint> peer = std::move(arrivals_.requests.front());
  arrivals_.requests.pop_front();
  for (const auto& source : sources_) source->admit();
  try {
    auto pending = std::make_unique<pending_connection>(peer->info, setup_);
    pending->challenges = arrivals_.challenges;
    pending->unanswered = std::move(peer);
    return connection_request{std::move(pending)};
  } catch (const std::bad_alloc&) {
    peer->refuse_if_short(out_of_memory());
    arrivals_.shortages->report(with_context(out_of_memory()));
    return std::nullopt;
  }
}

void listener_state::close_with_reactor() noexcept {
  arrivals_.end(shutdown_reason());
  close();
}

void listener_state::close() noexcept {
  arrivals_.end(errc::closed);
  sources_.clear();
  on_shutdown_.disable();
}

error listener_state::with_context(const error& failure) const {
  return failure.with_operation("accept on").with_peer(local_address_);
}

}  // namespace adverb::detail
