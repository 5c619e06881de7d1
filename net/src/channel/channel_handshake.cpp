#include "channel_handshake.hpp"
#include "connect/pending_connection.hpp"

#include <adverb/net/channel.hpp>
#include <adverb/runtime/internal/out_of_memory.hpp>

#include <optional>

#include "channel/secret/secret_proof.hpp"

namespace adverb {
namespace detail {
namespace {

/// Gives the proof to answer with, if the channel has a secret. If it fails, it has rejected.
result<std::optional<secret_proof>> check_secret(connection_request& request,
                                                 const channel_greeting& peer,
                                                 const std::optional<shared_secret>& secret) {
  const auto deny = [&request](denial reason) {
    static_cast<void>(request.reject(encode_denial(reason)));
    return explain(reason);
  };
  if (secret.has_value() != peer.has(channel_feature::secret)) {
    return deny(secret ? denial::client_has_none : denial::listener_has_none);
  }
  if (!secret) return std::optional<secret_proof>{};

  challenge_book& challenges = *pending_connection::of(request).challenges;
  const auto proof = secret_proof::check_request(*secret, request.peer_private_data(), challenges);
  if (proof) return std::optional{*proof};
  if (proof != errc::not_found) return deny(denial::secrets_differ);
  // It may have the secret, and is then to try again.
  static_cast<void>(request.reject(challenges.issue()));
  return proof.error().with_code(errc::permission_denied);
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
  const auto proof = check_secret(request, *peer, options.secret);
  if (!proof) co_return with_context(proof.error());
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
  std::span<const std::byte> answer = greeting;
  secret_proof::answer_bytes with_proof{};
  if (*proof) answer = with_proof = (*proof)->answer((*state)->greeting());
  const result<void> established = co_await (*state)->connection().establish(answer);
  if (!established) co_return established.error();
  co_return state;
}

}  // namespace detail

task<result<channel>> channel::accept(connection_request request, const channel_options& options) {
  detail::pending_connection::of(request).set_with_program(false);
  return detail::or_out_of_memory("accept", [&] {
    return detail::accept_on_its_own(std::move(request), options,
                                     detail::setup_for_channel(options));
  });
}

}  // namespace adverb
