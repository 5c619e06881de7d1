#include <adverb/net/channel.hpp>
#include <adverb/runtime/internal/backoff.hpp>
#include <adverb/runtime/internal/out_of_memory.hpp>
#include <adverb/runtime/sleep.hpp>

#include <algorithm>
#include <map>
#include <optional>

#include "channel/secret/secret_proof.hpp"
#include "channel_handshake.hpp"
#include "connect/dial.hpp"

namespace adverb {
namespace detail {
namespace {

/// What `channel::connect` keeps of its options.
struct connect_plan {
  queue_pair_setup setup;
  channel_greeting own;
  std::uint64_t buffer_bytes;
  std::optional<shared_secret> secret;
};

/// One try to connect. With a secret it dials twice: for a challenge, and with the answer.
class connect_try : pinned {
 public:
  explicit connect_try(const connect_plan& plan) noexcept : plan_(plan) {}

  task<result<channel>> run(const address& peer, duration timeout) {
    const handshake finish = [this](queue_pair unconnected) {
      return greet(std::move(unconnected));
    };
    const time_point deadline = deadline_after(timeout);
    queue_pair_setup setup = plan_.setup;
    setup.options.timeout = timeout;
    for (int dials_left = most_dials;; --dials_left) {
      const result<void> dialled = co_await dial(peer, setup, finish);
      if (dialled) co_return channel{std::move(connected_)};
      if (dialled != errc::rejected) co_return dialled.error();
      if (is_denied_) co_return dialled.error().with_code(errc::permission_denied);
      if (!std::exchange(has_new_challenge_, false) || dials_left == 1) co_return dialled.error();
      setup.options.timeout = deadline - now();
      if (setup.options.timeout <= duration::zero()) {
        co_return dialled.error().with_code(errc::timed_out).with_cause("");
      }
    }
  }

 private:
  /// A name may lead to another of its hosts each time.
  static constexpr int most_dials = 16;

  task<result<void>> greet(queue_pair unconnected) {
    if (!plan_.secret) return make_channel(std::move(unconnected), std::nullopt);
    const auto taken = challenges_.extract(unconnected.peer_address());
    if (taken.empty()) return ask_for_challenge(std::move(unconnected));
    return make_channel(std::move(unconnected), taken.mapped());
  }

  task<result<void>> ask_for_challenge(queue_pair unconnected) {
    const result<void> established =
        co_await unconnected.establish(std::as_bytes(std::span{challenge_book::magic}));
    if (established) co_return deny(explain(denial::listener_has_none));
    const auto* const reason = established.error().attachment<rejection>();
    // A listener of the first release rejects what it does not know with its greeting.
    if (reason != nullptr && channel_greeting::decode(reason->private_data)) {
      co_return deny(explain(denial::listener_has_none));
    }
    co_return explain_refusal(established.error(), unconnected.peer_address());
  }

  task<result<void>> make_channel(queue_pair unconnected,
                                  std::optional<challenge_book::challenge> challenge) {
    auto state = channel_state::create(std::move(unconnected), plan_.own, plan_.buffer_bytes);
    if (!state) co_return state.error();
    result<void> allocated = co_await (*state)->allocate_buffers();
    if (!allocated) co_return allocated;

    queue_pair& connection = (*state)->connection();
    const auto greeting = (*state)->greeting().encode();
    std::span<const std::byte> request = greeting;
    std::optional<secret_proof> proof;
    if (challenge)
      request = proof.emplace(*plan_.secret, *challenge, (*state)->greeting()).request();
    const result<void> established = co_await connection.establish(request);
    if (!established) co_return explain_refusal(established.error(), connection.peer_address());
    if (proof && !proof->is_answered_by(connection.peer_private_data())) {
      co_return deny(error{errc::permission_denied}.with_cause(
          "the listener did not prove that it has the secret"));
    }

    const result<channel_greeting> answer =
        channel_greeting::decode(connection.peer_private_data());
    if (!answer) co_return answer.error();
    (*state)->keep_features_of(*answer);
    allocated = co_await (*state)->allocate_buffers();
    if (!allocated) co_return allocated;
    (*state)->start(*answer, role::connecting);
    connected_ = *state;
    co_return {};
  }

  /// Apart from a challenge or a denial, a listener of channels rejects with its greeting, and only
  /// a peer that it has no room for or can't understand.
  error explain_refusal(const error& failure, const std::string& listener) {
    const auto* const reason = failure.attachment<rejection>();
    if (reason == nullptr) return failure;
    if (const auto denied = decode_denial(reason->private_data)) return deny(explain(*denied));
    if (const auto challenge = challenge_book::read_notice(reason->private_data);
        challenge && plan_.secret) {
      challenges_[listener] = *challenge;
      has_new_challenge_ = true;
      return failure.with_cause("no listener knew the challenge that the one before had given")
          .with_remedy("with a secret, each IP address and port must lead to one listener");
    }
    const result<channel_greeting> greeting = channel_greeting::decode(reason->private_data);
    if (greeting) return failure.with_cause("the listener is at its limit of connections");
    if (greeting == errc::unsupported) return greeting.error();
    return error{errc::refused}.with_cause(
        "the listener is closing, short of resources, or not for channels");
  }

  /// `dial` sees it as a rejection, and so tries no other transport.
  error deny(const error& reason) noexcept {
    is_denied_ = true;
    return reason.with_code(errc::rejected);
  }

  const connect_plan& plan_;
  std::map<std::string, challenge_book::challenge> challenges_;  ///< By the listener's address.
  bool has_new_challenge_ = false;
  bool is_denied_ = false;
  counted_ptr<channel_state> connected_;
};

task<result<channel>> connect_once(const address& peer, const connect_plan& plan,
                                   duration timeout) {
  connect_try attempt{plan};
  co_return co_await attempt.run(peer, timeout);
}

/// A silent try must leave time for another, while there is enough for two.
duration time_for_one_try(duration left) noexcept {
  return std::max(left / 2, std::min<duration>(left, std::chrono::seconds{1}));
}

task<result<channel>> connect_with_retries(result<address> peer, result<connect_plan> plan,
                                           duration retry_for) {
  using std::chrono::milliseconds;
  if (!peer) co_return peer.error().with_operation("connect");
  if (!plan) co_return plan.error().with_operation("connect to").with_peer(peer->to_string());
  const duration timeout = plan->setup.options.timeout;
  if (retry_for == duration::zero()) co_return co_await connect_once(*peer, *plan, timeout);

  const time_point deadline = deadline_after(retry_for);
  std::optional<error> failure;
  backoff pauses;
  for (duration left = retry_for; left > duration::zero(); left = deadline - now()) {
    result<channel> attempt =
        co_await connect_once(*peer, *plan, std::min(timeout, time_for_one_try(left)));
    if (attempt || !may_pass(attempt.error())) co_return attempt;
    left = deadline - now();
    // A try that the deadline cut short would only hide the reason why the others failed.
    if (!failure || attempt != errc::timed_out || left > duration::zero())
      failure = attempt.error();

    // The pauses shrink again towards the deadline, so that a listener that comes late is found.
    const duration rest = left < milliseconds{10} ? left : std::min(pauses.next_pause(), left / 2);
    const result<void> slept = co_await sleep_for(rest);
    if (!slept) co_return failure->with_code(errc::cancelled);
  }
  co_return *failure;
}

result<connect_plan> plan_for(const channel_options& options) {
  const result<channel_greeting> own = channel_greeting::from(options);
  if (!own) return own.error();
  return connect_plan{setup_for_channel(options), *own, options.buffer_bytes, options.secret};
}

}  // namespace
}  // namespace detail

task<result<channel>> channel::connect(std::string_view to, const channel_options& options) {
  return detail::or_out_of_memory("connect", [&] {
    return detail::connect_with_retries(address::parse(to), detail::plan_for(options),
                                        options.retry_for);
  });
}

}  // namespace adverb
