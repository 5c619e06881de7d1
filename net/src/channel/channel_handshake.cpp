#include "channel_handshake.hpp"
#include "connect/pending_connection.hpp"

#include <adverb/net/channel.hpp>
#include <adverb/runtime/internal/out_of_memory.hpp>
#include <adverb/runtime/sleep.hpp>

#include <algorithm>
#include <optional>
#include <random>

#include "connect/dial.hpp"

namespace adverb {
namespace detail {
namespace {

/// A listener of channels rejects with its greeting, and only a peer that it has no room for or
/// can't understand.
error explain_refusal(const error& failure) {
  const auto* const reason = failure.attachment<rejection>();
  if (reason == nullptr) return failure;
  const result<channel_greeting> listener = channel_greeting::decode(reason->private_data);
  if (listener) return failure.with_cause("the listener is at its limit of connections");
  if (listener == errc::unsupported) return listener.error();
  return error{errc::refused}.with_cause(
      "the listener is closing, short of resources, or not for channels");
}

task<result<channel>> connect_once(const address& peer, const queue_pair_setup& setup,
                                   const channel_greeting& own, std::uint64_t buffer_bytes) {
  counted_ptr<channel_state> connected;
  const handshake finish = [&](queue_pair unconnected) -> task<result<void>> {
    auto state = channel_state::create(std::move(unconnected), own, buffer_bytes);
    if (!state) co_return state.error();
    result<void> allocated = co_await (*state)->allocate_buffers();
    if (!allocated) co_return allocated;
    queue_pair& connection = (*state)->connection();
    const auto greeting = (*state)->greeting().encode();
    const result<void> established = co_await connection.establish(greeting);
    if (!established) co_return explain_refusal(established.error());
    const result<channel_greeting> answer =
        channel_greeting::decode(connection.peer_private_data());
    if (!answer) co_return answer.error();
    (*state)->keep_features_of(*answer);
    allocated = co_await (*state)->allocate_buffers();
    if (!allocated) co_return allocated;
    (*state)->start(*answer, role::connecting);
    connected = *state;
    co_return {};
  };
  const result<void> dialled = co_await dial(peer, setup, finish);
  if (!dialled) co_return dialled.error();
  co_return channel{std::move(connected)};
}

/// A silent try must leave time for another, while there is enough for two.
duration time_for_one_try(duration left) noexcept {
  return std::max(left / 2, std::min<duration>(left, std::chrono::seconds{1}));
}

task<result<channel>> connect_with_retries(result<address> peer, queue_pair_setup setup,
                                           result<channel_greeting> own, std::uint64_t buffer_bytes,
                                           duration retry_for) {
  using std::chrono::milliseconds;
  if (!peer) co_return peer.error().with_operation("connect");
  if (!own) co_return own.error().with_operation("connect to").with_peer(peer->to_string());
  if (retry_for == duration::zero())
    co_return co_await connect_once(*peer, setup, *own, buffer_bytes);

  const time_point deadline = deadline_after(retry_for);
  const duration timeout = setup.options.timeout;
  // Clients that lost their server together must not all come back together.
  std::minstd_rand jitter{static_cast<std::uint32_t>(now().time_since_epoch().count())};
  std::optional<error> failure;
  duration pause = milliseconds{10};
  for (duration left = retry_for; left > duration::zero(); left = deadline - now()) {
    setup.options.timeout = std::min(timeout, time_for_one_try(left));
    result<channel> attempt = co_await connect_once(*peer, setup, *own, buffer_bytes);
    if (attempt || !may_pass(attempt.error())) co_return attempt;
    left = deadline - now();
    // A try that the deadline cut short would only hide the reason why the others failed.
    if (!failure || attempt != errc::timed_out || left > duration::zero())
      failure = attempt.error();

    // The pauses shrink again towards the deadline, so that a listener that comes late is found.
    const duration delay{std::uniform_int_distribution{pause.count() / 2, pause.count()}(jitter)};
    const duration rest = left < milliseconds{10} ? left : std::min(delay, left / 2);
    const result<void> slept = co_await sleep_for(rest);
    if (!slept) co_return failure->with_code(errc::cancelled);
    pause = std::min<duration>(2 * pause, milliseconds{1000});
  }
  co_return *failure;
}

task<result<channel>> accept_on_its_own(connection_request request, channel_options options,
                                        queue_pair_setup setup) {
  const result<channel_greeting> valid = channel_greeting::from(options);
  if (!valid)
    co_return valid.error().with_operation("accept from").with_peer(request.peer_address());
  auto state = co_await accept_channel(std::move(request), options, &setup);
  if (!state) co_return state.error();
  co_return channel{std::move(*state)};
}

}  // namespace

queue_pair_setup setup_for_channel(const channel_options& options) {
  queue_pair_setup setup{options.connection};
  setup.options.receive_depth = data_packets + control_packets;
  setup.options.rnr_retry = 0;
  setup.ride_out(options.liveness_limit);
  return setup;
}

void reject_channel(connection_request request, const channel_options& options) {
  channel_greeting own = channel_greeting::from(options).value_or({});
  own.features = 0;
  static_cast<void>(request.reject(own.encode()));
}

task<result<counted_ptr<channel_state>>> accept_channel(connection_request request,
                                                        channel_options options,
                                                        const queue_pair_setup* own_setup) {
  const std::string client = request.peer_address();
  const auto with_context = [&client](const error& failure) {
    return failure.with_operation("accept from").with_peer(client);
  };
  const result<channel_greeting> peer = channel_greeting::decode(request.peer_private_data());
  if (!peer) {
    reject_channel(std::move(request), options);
    co_return with_context(peer.error());
  }
  result<queue_pair> unconnected = co_await pending_connection::of(request).prepare(own_setup);
  if (!unconnected) co_return unconnected.error();
  result<channel_greeting> own = channel_greeting::from(options);
  if (!own) co_return with_context(own.error());
  auto state = channel_state::create(std::move(*unconnected), *own, options.buffer_bytes);
  if (!state) co_return with_context(state.error());
  (*state)->keep_features_of(*peer);
  const result<void> allocated = co_await (*state)->allocate_buffers();
  if (!allocated) co_return with_context(allocated.error());

  // Before the handshake, since the peer's first packet can overtake the news of its end.
  (*state)->start(*peer, role::accepting);
  const auto greeting = (*state)->greeting().encode();
  const result<void> established = co_await (*state)->connection().establish(greeting);
  if (!established) co_return established.error();
  co_return state;
}

}  // namespace detail

task<result<channel>> channel::connect(std::string_view to, const channel_options& options) {
  return detail::or_out_of_memory("connect", [&] {
    return detail::connect_with_retries(address::parse(to), detail::setup_for_channel(options),
                                        detail::channel_greeting::from(options),
                                        options.buffer_bytes, options.retry_for);
  });
}

task<result<channel>> channel::accept(connection_request request, const channel_options& options) {
  detail::pending_connection::of(request).set_with_program(false);
  return detail::or_out_of_memory("accept", [&] {
    return detail::accept_on_its_own(std::move(request), options,
                                     detail::setup_for_channel(options));
  });
}

}  // namespace adverb
