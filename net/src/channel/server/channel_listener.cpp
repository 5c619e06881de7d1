#include <adverb/net/channel_listener.hpp>
#include <adverb/runtime/internal/out_of_memory.hpp>
#include <adverb/runtime/log.hpp>

#include "channel/channel_handshake.hpp"
#include "channel_server.hpp"
#include "connect/listener_state.hpp"

namespace adverb {
namespace {

task<result<channel_listener>> listen_for_channels(result<address> where,
                                                   detail::queue_pair_setup setup,
                                                   channel_options options) {
  const auto valid = detail::channel_greeting::from(options);
  if (!valid) co_return valid.error().with_operation("listen");
  auto opening = detail::listener_state::open(std::move(where), std::move(setup));
  auto state = co_await opening;
  if (!state) co_return state.error();
  options.connection.domain = nullptr;
  co_return channel_listener{std::move(*state), options};
}

task<result<channel>> accept_next_channel(detail::counted_ptr<detail::listener_state> listener,
                                          channel_options options) {
  for (;;) {
    result<connection_request> request = co_await detail::listener_state::take_request(listener);
    if (!request) co_return request.error();
    auto state = co_await detail::accept_channel(std::move(*request), options);
    if (state) co_return channel{std::move(*state)};
    if (state == errc::permission_denied) {
      detail::log(state.error());
    } else if (state != errc::disconnected && state != errc::timed_out &&
               state != errc::protocol_violation && state != errc::unsupported) {
      co_return state.error();
    }
  }
}

}  // namespace

task<result<channel_listener>> channel::listen(std::string_view at,
                                               const channel_options& options) {
  return detail::or_out_of_memory("listen", [&] {
    return listen_for_channels(address::parse(at), detail::setup_for_channel(options), options);
  });
}

task<result<channel>> channel_listener::accept() {
  return detail::or_out_of_memory("accept",
                                  [&] { return accept_next_channel(state_.share(), options_); });
}

task<void> detail::store_outcome(task<result<void>> handling, result<void>& outcome) {
  outcome = co_await handling;
}

task<result<void>> channel_listener::serve_with(detail::channel_handler handler,
                                                const serve_options& options) {
  return detail::or_out_of_memory("serve", [&] {
    return detail::serve_channels(state_.share(), options_, std::move(handler), options);
  });
}

void channel_listener::close() noexcept { state_->close(); }

const std::string& channel_listener::local_address() const noexcept {
  return state_->local_address();
}

}  // namespace adverb
