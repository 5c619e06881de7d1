#include "listener_state.hpp"

#include <adverb/runtime/internal/out_of_memory.hpp>
#include <adverb/runtime/log.hpp>
#include <adverb/runtime/stop.hpp>

#include <random>

#include "pending_connection.hpp"
#include "resolver.hpp"
#include "transport_table.hpp"

namespace adverb::detail {
namespace {

/// So that a client on another host finds nobody there by that name.
std::string unique_shm_name() {
  std::random_device entropy;
  return fmt::format("{:08x}{:08x}{:08x}", entropy(), entropy(), entropy());
}

}  // namespace

task<result<counted_ptr<listener_state>>> listener_state::open(result<address> where,
                                                               queue_pair_setup setup) {
  if (!where) co_return where.error().with_operation("listen");
  result<void> bound = setup.check();
  if (bound) bound = check_simulation_scope(where->transport());
  if (setup.receive_queue) {
    bound = error{errc::invalid_argument}
                .with_cause("a listener takes no shared receive queue")
                .with_remedy("give it to connection_request::prepare");
  }
  auto self = make_counted<listener_state>(std::move(setup));
  if (bound) bound = co_await self->bind(*where);
  if (!bound) co_return bound.error().with_operation("listen on").with_peer(where->to_string());
  self->on_shutdown_.enable();
  co_return self;
}

task<result<void>> listener_state::bind(const address& where) {
  const std::optional<transport> way = where.transport();
  const transport_calls& calls = calls_of(way.value_or(transport::tcp));
  if (calls.listen_at_name != nullptr) {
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
    first = calls.listen_at_ip(candidate, setup_.options, arrivals_);
    // Going on to the name's next address would leave two servers behind one name.
    if (first || first == errc::address_in_use) break;
  }
  if (!first) co_return first.error();
  sources_.push_back(std::move(first->source));
  local_address_ = way ? with_scheme(*way, first->bound) : first->bound.to_string();
  if (!way) add_alternatives(first->bound);
  co_return {};
}

void listener_state::add_alternatives(socket_address bound) {
  const auto why_not = [this](const error& failure) {
    if (failure == errc::no_device || failure == errc::invalid_address) return absence::no_device;
    log(failure.with_operation("open another transport beside").with_peer(local_address_));
    return absence::failed;
  };
  transport_offer& offer = arrivals_.offer;
  offer = {absence::none, absence::none, 0, unique_shm_name()};
  if (bound.is_loopback()) {
    offer.no_rdma = absence::on_loopback;
  } else if (auto rdma = listen_by_rdma(bound.with_port(0), setup_.options, arrivals_)) {
    offer.rdma_port = rdma->bound.port();
    sources_.push_back(std::move(rdma->source));
  } else {
    offer.no_rdma = why_not(rdma.error());
  }
  if (auto shm = listen_by_shm(offer.shm_name, arrivals_)) {
    sources_.push_back(std::move(*shm));
  } else {
    offer.no_shm = why_not(shm.error());
  }
}

task<result<connection_request>> listener_state::take_request(counted_ptr<listener_state> self) {
  const activity doing{"accept on", &self->local_address_};
  co_await describe_as{doing};
  for (;;) {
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
