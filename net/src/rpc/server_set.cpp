#include "server_set.hpp"

#include <adverb/net/address.hpp>
#include <adverb/runtime/internal/out_of_memory.hpp>
#include <adverb/runtime/internal/rare_state.hpp>
#include <adverb/runtime/reactor.hpp>
#include <adverb/runtime/stop.hpp>

#include <fmt/format.h>

#include <algorithm>

#include "rpc_client_state.hpp"

namespace adverb::detail {
namespace {

void check_settings(const std::vector<std::string>& addresses, const reconnect_options& options) {
  constexpr literal operation = "make a reconnecting client";
  const error invalid{errc::invalid_argument, operation};
  if (addresses.empty()) throw exception{invalid.with_cause("it needs an address")};
  if (options.give_up_after <= duration::zero()) {
    throw exception{invalid.with_cause("give_up_after must be positive")};
  }
  for (const std::string& each : addresses) {
    const result<address> parsed = address::parse(each);
    if (!parsed) throw exception{parsed.error().with_operation(operation)};
  }
}

task<result<rpc_client>> connect_from(node_id node, const std::string& to,
                                      const channel_options& options) try {
  promise_base* const self = co_await this_promise{};
  self->adverb_stop_state().node = node;
  co_return co_await rpc_client::connect(to, options);
} catch (const std::bad_alloc&) {
  co_return out_of_memory("connect");
}

/// A stop request for all of the reactor's tasks also ends the connects.
bool is_lasting(const error& failure) noexcept {
  return !may_pass(failure) && failure != errc::cancelled;
}

}  // namespace

server_set::server_set(std::vector<std::string> addresses, const reconnect_options& options)
    : options_(options),
      names_(fmt::to_string(fmt::join(addresses, ", "))),
      servers_(addresses.size()) {
  check_settings(addresses, options);
  for (std::size_t i = 0; i < addresses.size(); ++i) servers_[i].address = std::move(addresses[i]);
}

void server_set::on_handle_gone() noexcept {
  is_closed_ = true;
  for (server& each : servers_) {
    each.client.reset();
    if (each.connecting) each.connecting->request_stop();
  }
  changed_.set();
}

server_set::server* server_set::pick(const server* avoided, node_id node) {
  if (is_closed_) return nullptr;
  const auto load = [avoided](const server& each) {
    return std::pair{&each == avoided, each.client->state_->open_calls()};
  };
  server* best = nullptr;
  for (std::size_t i = 0; i < servers_.size(); ++i) {
    server& each = servers_[(first_choice_ + i) % servers_.size()];
    if (each.client && !each.client->status()) leave(each);
    if (each.client) {
      if (best == nullptr || load(each) < load(*best)) best = &each;
    } else if (!each.connecting && each.next_try <= now()) {
      begin_connect(each, node);
    }
  }
  if (best != nullptr) first_choice_ = static_cast<std::size_t>(best - servers_.data()) + 1;
  return best;
}

void server_set::leave(server& gone) noexcept {
  note_rare_state("client left a server");
  std::move(*gone.client).close_when_idle();
  gone.client.reset();
  // A server that keeps dropping its connections is backed off from like one that refuses them.
  if (now() - gone.connected_at >= backoff::longest_pause) gone.pauses = {};
  gone.next_try = now() + gone.pauses.next_pause();
}

void server_set::begin_connect(server& to, node_id node) {
  to.connecting =
      reactor::current().start(connect_from(node, to.address, options_.channel),
                               [self = counted_ptr{this}, &to](result<rpc_client> outcome) {
                                 self->on_connected(to, std::move(outcome));
                               });
}

void server_set::on_connected(server& to, result<rpc_client> outcome) noexcept {
  to.connecting.reset();
  if (is_closed_) return;
  if (outcome) {
    to.client = std::move(*outcome);
    ++to.generation;
    to.connected_at = now();
    to.failure.reset();
  } else {
    to.failure = outcome.error();
    to.next_try = now() + to.pauses.next_pause();
  }
  changed_.set();
}

task<result<void>> server_set::wait_for_server(time_point deadline) {
  if (is_closed_) co_return error{errc::closed};
  time_point until = deadline;
  bool may_help = false;
  for (const server& each : servers_) {
    if (!each.connecting) until = std::min(until, each.next_try);
    may_help = may_help || each.connecting || !each.failure || !is_lasting(*each.failure);
  }
  if (!may_help || now() >= deadline) co_return explain_absence();
  changed_.reset();
  const result<void> waited = co_await with_timeout(until - now(), changed_.wait());
  if (waited == errc::cancelled) co_return error{errc::cancelled};
  co_return {};
}

error server_set::explain_absence() const {
  // A failure that somebody must act on says more than one that may pass.
  const auto weight = [](const server& each) {
    if (!each.failure || *each.failure == errc::cancelled) return 0;
    return is_lasting(*each.failure) ? 2 : 1;
  };
  const server& telling = *std::ranges::max_element(servers_, {}, weight);
  if (weight(telling) == 0) return error{errc::timed_out}.with_cause("no server has answered");
  return error{telling.failure->code()}.with_cause("no server is connected ({})", *telling.failure);
}

}  // namespace adverb::detail
