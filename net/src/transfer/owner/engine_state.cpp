#include "engine_state.hpp"

#include <adverb/runtime/internal/backoff.hpp>
#include <adverb/runtime/internal/out_of_memory.hpp>
#include <adverb/runtime/log.hpp>
#include <adverb/runtime/sleep.hpp>
#include <adverb/runtime/stop.hpp>

#include <sodium.h>

#include <cstring>

#include "own_addresses.hpp"

namespace adverb::detail::transfers {

engine_state::engine_state(rail_settings settings) : settings_(std::move(settings)) {
  std::memcpy(&catalog_->run, draw_random_id().data(), sizeof catalog_->run);
}

task<result<transfer_engine>> engine_state::listen(rail_settings settings,
                                                   std::vector<std::string> addresses) {
  result<void> valid = settings.check();
  if (addresses.empty() || addresses.size() > max_addresses) {
    valid = error{addresses.empty() ? errc::invalid_argument : errc::too_large}.with_cause(
        "an engine has from 1 to {} addresses", max_addresses);
  }
  if (!valid) co_return valid.error().with_operation("listen");

  const auto self = make_counted<engine_state>(std::move(settings));
  const queue_pair_options options = self->settings_.for_queue_pair();
  for (const std::string& each : addresses) {
    result<listener> opened = co_await adverb::listen(each, options);
    if (!opened) co_return opened.error();
    self->bound_.push_back(opened->local_address());
    self->listeners_.push_back(std::move(*opened));
  }
  task<std::vector<std::string>> finding = addresses_for_peers(self->bound_, options);
  self->for_peers_ = co_await finding;
  promise_base* const own = co_await this_promise{};
  self->serving_ = start_in_background(own->adverb_stop_state().node, run(self));
  co_return transfer_engine{self};
}

task<void> engine_state::run(counted_ptr<engine_state> self) {
  const auto start_listeners = [&self](scope& connections) -> task<void> {
    for (std::size_t i = 0; i < self->listeners_.size(); ++i) {
      connections.spawn(self->take_requests(connections, static_cast<std::uint8_t>(i)));
    }
    co_return;
  };
  try {
    co_await with_scope(start_listeners);
  } catch (const std::bad_alloc&) {
    log(out_of_memory("run a transfer engine"));
  }
  self->close();
}

task<void> engine_state::take_requests(scope& connections, std::uint8_t listener_index) {
  for (;;) {
    result<connection_request> request = co_await listeners_[listener_index].next_request();
    if (request == errc::cancelled || request == errc::closed) co_return;
    try {
      if (!request) {
        // Its device is gone, or memory is short.
        static_cast<void>(co_await sleep_for(backoff::longest_pause));
      } else if (connections_ < max_connections) {
        connections.spawn(attend(std::move(*request), listener_index));
        ++connections_;
      }
    } catch (const std::bad_alloc&) {
      log(out_of_memory("accept a rail"));
    }
  }
}

task<void> engine_state::attend(connection_request request, std::uint8_t listener_index) {
  result<void> outcome;
  try {
    const std::optional<rail_ticket> ticket = rail_ticket::decode(request.peer_private_data());
    task<result<void>> attending = ticket ? attach_queue_pair(std::move(request), *ticket)
                                          : accept_rail(std::move(request), listener_index);
    outcome = co_await attending;
  } catch (const std::bad_alloc&) {
    outcome = out_of_memory("serve a rail");
  }
  --connections_;
  if (outcome == errc::permission_denied || outcome == errc::protocol_violation ||
      outcome == errc::unsupported || outcome == errc::out_of_resources ||
      outcome == errc::invalid_argument) {
    log(outcome.error());
  }
}

task<result<void>> engine_state::attach_queue_pair(connection_request request, rail_ticket ticket) {
  const auto found = rails_.find(ticket.rail);
  if (found == rails_.end() || ::sodium_memcmp(found->second->ticket.proof.data(),
                                               ticket.proof.data(), ticket.proof.size()) != 0) {
    co_return request.reject();
  }
  const counted_ptr<served_rail> rail = found->second;
  result<queue_pair> connection = co_await request.accept();
  if (!connection) co_return connection.error();
  if (!rail->attach(std::move(*connection))) co_return {};
  co_return co_await rail->link.send(std::string_view{});
}

task<result<void>> engine_state::accept_rail(connection_request request,
                                             std::uint8_t listener_index) {
  const channel_options options = settings_.for_channel();
  task<result<channel>> accepting = channel::accept(std::move(request), options);
  result<channel> link = co_await accepting;
  if (!link) co_return link.error();
  const std::string client = link->peer_address();
  const auto with_context = [&client](const error& failure) {
    return failure.with_operation("serve the transfers of").with_peer(client);
  };
  const result<message> first = co_await with_timeout(options.connection.timeout, link->receive());
  if (!first) co_return first.error();
  const result<hello> greeting = hello::decode(first->bytes());
  if (!greeting) {
    // It tells a later version which this one is.
    const wire_bytes own = hello{}.encode();
    static_cast<void>(co_await link->send(own));
    co_return with_context(greeting.error());
  }

  const auto rail = make_counted<served_rail>(std::move(*link), catalog_->next_serial());
  auto known = sessions_.find(greeting->initiator);
  if (known == sessions_.end()) {
    known = sessions_.emplace(greeting->initiator, make_counted<session>(catalog_)).first;
  }
  const counted_ptr<session> peer = known->second;
  if (is_closed_ || peer->has_left || peer->rails.size() == max_rails) rail->cut();

  error reason = out_of_memory();
  bool is_gone = true;
  try {
    reason = co_await serve_rail(*peer, rail, listener_index);
    is_gone = co_await is_gone_for_good(*peer);
  } catch (const std::bad_alloc&) {
    is_gone = peer->rails.empty();
  }
  known = sessions_.find(greeting->initiator);
  if (is_gone && known != sessions_.end() && known->second == peer) {
    sessions_.erase(known);
    peer->end(reason == errc::out_of_resources
                  ? reason
                  : error{errc::disconnected}.with_cause("the writer at {} is gone", client));
  }
  co_return with_context(reason);
}

task<error> engine_state::serve_rail(session& peer, counted_ptr<served_rail> rail,
                                     std::uint8_t listener_index) {
  if (!rail->link.status()) co_return errc::closed;
  error reason = out_of_memory();
  try {
    rails_.emplace(rail->ticket.rail, rail);
    peer.rails.push_back(rail);
    peer.rejoined.set();
    const wire_bytes answer = welcome{catalog_->run, peer.serial, peer.has_had_requests(),
                                      rail->ticket,  for_peers_,  listener_index}
                                  .encode();
    static_cast<void>(co_await rail->link.send(answer));
    reason = co_await peer.serve(*rail);
    if (reason == errc::end_of_stream || reason == errc::protocol_violation) peer.has_left = true;
    co_await rail->fence();
  } catch (const std::bad_alloc&) {
    rail->fence_now();
  }
  rails_.erase(rail->ticket.rail);
  std::erase(peer.rails, rail);
  if (peer.has_left) {
    for (const counted_ptr<served_rail>& each : peer.rails) each->cut();
  }
  co_return reason;
}

task<bool> engine_state::is_gone_for_good(session& peer) const {
  if (!peer.rails.empty()) co_return false;
  if (peer.has_left) co_return true;
  peer.rejoined.reset();
  const result<void> rejoined =
      co_await with_timeout(settings_.give_up_after, peer.rejoined.wait());
  co_return !rejoined && peer.rails.empty();
}

void engine_state::close() noexcept {
  if (std::exchange(is_closed_, true)) return;
  for (listener& each : listeners_) each.close();
  while (!catalog_->by_serial.empty()) catalog_->by_serial.begin()->second->withdraw_now();
  for (const auto& [serial, rail] : rails_) rail->fence_now();
  catalog_->notes.close();
  if (serving_) serving_->request_stop();
}

}  // namespace adverb::detail::transfers
