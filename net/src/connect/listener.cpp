#include <adverb/net/listener.hpp>
#include <adverb/runtime/internal/out_of_memory.hpp>

#include "connect/pending_connection.hpp"
#include "listener_state.hpp"

namespace adverb {
namespace {

using detail::listener_state;

task<result<listener>> to_listener(task<result<detail::counted_ptr<listener_state>>> opening) {
  auto state = co_await opening;
  if (!state) co_return state.error();
  co_return listener{std::move(*state)};
}

task<result<connection_request>> take_for_program(detail::counted_ptr<listener_state> state) {
  result<connection_request> request = co_await listener_state::take_request(std::move(state));
  if (request) detail::pending_connection::of(*request).set_with_program(true);
  co_return request;
}

task<result<queue_pair>> accept_next(detail::counted_ptr<listener_state> state) {
  for (;;) {
    result<connection_request> request = co_await listener_state::take_request(state);
    if (!request) co_return request.error();
    result<queue_pair> connection = co_await request->accept();
    if (connection != errc::disconnected && connection != errc::timed_out) co_return connection;
  }
}

}  // namespace

task<result<connection_request>> listener::next_request() {
  return detail::or_out_of_memory("accept", [&] { return take_for_program(state_.share()); });
}

task<result<queue_pair>> listener::accept() {
  return detail::or_out_of_memory("accept", [&] { return accept_next(state_.share()); });
}
void listener::close() noexcept { state_->close(); }
const std::string& listener::local_address() const noexcept { return state_->local_address(); }
std::optional<device> listener::rdma_device() const noexcept { return state_->rdma_device(); }

task<result<listener>> listen(std::string_view at, const queue_pair_options& options) {
  return detail::or_out_of_memory("listen", [&] {
    return to_listener(listener_state::open(address::parse(at), detail::queue_pair_setup{options}));
  });
}

}  // namespace adverb
