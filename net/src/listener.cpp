#include <adverb/net/address.hpp>
#include <adverb/net/listener.hpp>
#include <adverb/runtime/detail/resident.hpp>
#include <adverb/runtime/stop.hpp>

#include "pending_connection.hpp"
#include "resolver.hpp"
#include "transport.hpp"

namespace adverb {

struct detail::listener_state final : counted {
  explicit listener_state(queue_pair_setup given) : setup(std::move(given)) {}

  void on_handle_gone() noexcept override { close(); }

  void close() noexcept {
    backlog.end(errc::closed);
    source.reset();
    residence.move_out();
  }

  error located(const error& failure) const {
    return failure.with_operation("accept on").with_peer(local_address);
  }

  queue_pair_setup setup;
  std::string local_address;
  request_backlog backlog;
  std::unique_ptr<acceptor> source;
  resident residence{callback<>::to<&listener_state::close>(this)};
};

namespace {

using detail::listener_state;

/// Listens on the first of the host's IP addresses that allows it.
task<result<void>> bind_listener(listener_state& state, const address& where) {
  const result<void> checked = state.setup.check();
  if (!checked) co_return checked;
  const auto candidates =
      co_await with_timeout(state.setup.options.timeout, detail::resolve(where));
  if (!candidates) co_return candidates.error();
  const auto listen_on =
      where.transport() == transport::rdma ? detail::listen_by_rdma : detail::listen_by_tcp;
  result<std::unique_ptr<detail::acceptor>> source = error{errc::name_not_found};
  for (const socket_address& candidate : *candidates) {
    source = listen_on(candidate, state.setup.options, state.backlog);
    // Going on to the name's next address would leave two servers behind one name.
    if (source || source == errc::address_in_use) break;
  }
  if (!source) co_return source.error();
  state.source = std::move(*source);
  state.local_address = detail::with_scheme(where.transport(), state.source->local_address());
  state.residence.move_in();
  co_return {};
}

task<result<listener>> listen_at(result<address> where, detail::queue_pair_setup setup) {
  if (!where) co_return where.error().with_operation("listen");
  auto state = detail::make_counted<listener_state>(std::move(setup));
  const result<void> bound = co_await bind_listener(*state, *where);
  if (!bound) co_return bound.error().with_operation("listen on").with_peer(where->to_string());
  co_return listener{std::move(state)};
}

task<result<connection_request>> take_request(detail::counted_ptr<listener_state> state) {
  detail::request_backlog& backlog = state->backlog;
  const bool stopped = co_await stop_requested();
  if (stopped) co_return state->located(errc::cancelled);
  while (backlog.requests.empty()) {
    if (backlog.ended) co_return state->located(*backlog.ended);
    backlog.changed.reset();
    const result<void> waited = co_await backlog.changed.wait();
    if (!waited) co_return state->located(waited.error());
  }
  std::unique_ptr<detail::endpoint> peer = std::move(backlog.requests.front());
  backlog.requests.pop_front();
  state->source->admit();
  co_return connection_request{std::make_unique<detail::pending_connection>(
      detail::pending_connection{peer->info, std::move(peer), state->setup})};
}

task<result<queue_pair>> accept_next(detail::counted_ptr<listener_state> state) {
  for (;;) {
    result<connection_request> request = co_await take_request(state);
    if (!request) co_return request.error();
    result<queue_pair> connection = co_await request->accept();
    if (connection != errc::disconnected && connection != errc::timed_out) co_return connection;
  }
}

}  // namespace

task<result<connection_request>> listener::next_request() { return take_request(state_.share()); }
task<result<queue_pair>> listener::accept() { return accept_next(state_.share()); }
void listener::close() noexcept { state_->close(); }
const std::string& listener::local_address() const noexcept { return state_->local_address; }

task<result<listener>> listen(std::string_view at, const queue_pair_options& options) {
  return listen_at(address::parse(at), detail::queue_pair_setup{options});
}

}  // namespace adverb
