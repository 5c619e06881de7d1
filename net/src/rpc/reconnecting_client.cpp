#include <adverb/net/reconnecting_client.hpp>
#include <adverb/runtime/internal/out_of_memory.hpp>
#include <adverb/runtime/internal/rare_state.hpp>
#include <adverb/runtime/sleep.hpp>

#include <algorithm>

#include "server_set.hpp"

namespace adverb {
namespace detail {
namespace {

/// One call's tries: whether there may be another, and what the caller is told if not.
class call_tries {
 public:
  call_tries(server_set& servers, literal operation, optional_duration timeout,
             bool idempotent) noexcept
      : servers_(servers), operation_(operation), idempotent_(idempotent) {
    if (timeout) deadline_ = deadline_after(*timeout);
  }

  [[nodiscard]] optional_duration time_left() const noexcept {
    if (!deadline_) return std::nullopt;
    return std::max(*deadline_ - now(), duration::zero());
  }

  /// It starts the clock of `give_up_after`, if that is not running.
  time_point last_moment() noexcept {
    if (!give_up_at_) give_up_at_ = deadline_after(servers_.give_up_after());
    return std::min(*give_up_at_, deadline_.value_or(time_point::max()));
  }

  /// Notes how a try failed, and says whether another is safe and may do better.
  bool may_repeat_after(const error& failure, bool lost_connection) noexcept {
    // The wait for the first connection must not count against a long call's second try.
    if (!std::exchange(has_failed_, true)) give_up_at_.reset();
    const bool is_unsent = failure.attachment<not_executed>() != nullptr;
    may_have_run_ = may_have_run_ || !is_unsent;
    if (failure == errc::cancelled || failure.attachment<handler_error>() != nullptr) return false;
    const bool is_servers_state =
        lost_connection || failure == errc::disconnected || failure == errc::out_of_resources;
    return (is_unsent || idempotent_) && is_servers_state && now() < last_moment();
  }

  [[nodiscard]] duration next_pause() noexcept {
    return std::min(pauses_.next_pause(), last_moment() - now());
  }

  /// The last try's error, which must not deny that an earlier try may have run.
  [[nodiscard]] error after_try(const error& failure) const noexcept {
    const bool misleads = may_have_run_ && failure.attachment<not_executed>() != nullptr;
    return misleads ? failure.with_attachment(std::any{}) : failure;
  }

  /// The error of a call that ends while no try is open.
  [[nodiscard]] error between_tries(const error& reason) const noexcept {
    error failure = reason.with_operation(operation_).with_peer(servers_.names());
    if (may_pass(reason) && time_left() == duration::zero()) {
      failure = failure.with_code(errc::timed_out);
    }
    return may_have_run_ ? failure : failure.with_attachment(not_executed{});
  }

 private:
  server_set& servers_;
  literal operation_;
  bool idempotent_;
  bool has_failed_ = false;
  bool may_have_run_ = false;
  std::optional<time_point> deadline_;
  std::optional<time_point> give_up_at_;
  backoff pauses_;
};

/// `attempt(client, time_left)` makes one try.
template <class Value, class Attempt>
task<result<Value>> try_servers(counted_ptr<server_set> servers, literal operation,
                                optional_duration timeout, bool idempotent, Attempt attempt) try {
  promise_base* const self = co_await this_promise{};
  const stop_state& stop = self->adverb_stop_state();
  const activity doing{operation, &servers->names()};
  co_await describe_as{doing};
  call_tries tries{*servers, operation, timeout, idempotent};
  for (server_set::server* tried = nullptr; !stop.requested();) {
    server_set::server* const chosen = servers->pick(tried, stop.node);
    if (chosen == nullptr) {
      const result<void> waited = co_await servers->wait_for_server(tries.last_moment());
      if (!waited) co_return tries.between_tries(waited.error());
      continue;
    }

    if (tries.time_left() == duration::zero()) co_return tries.between_tries(errc::timed_out);
    tried = chosen;
    const std::uint64_t generation = chosen->generation;
    task<result<Value>> trying = attempt(*chosen->client, tries.time_left());
    result<Value> outcome = co_await trying;
    if (outcome) co_return outcome;
    const bool lost_connection = !chosen->is_usable(generation);
    if (!tries.may_repeat_after(outcome.error(), lost_connection)) {
      co_return tries.after_try(outcome.error().with_peer(chosen->address));
    }
    note_rare_state("call sent again");
    if (!lost_connection) static_cast<void>(co_await sleep_for(tries.next_pause()));
  }
  co_return tries.between_tries(errc::cancelled);
} catch (const std::bad_alloc&) {
  co_return out_of_memory(operation);
}

template <class Request>
task<result<message>> call_any(const counted_ptr<server_set>& servers, std::string_view method,
                               Request request, const call_options& options) {
  const auto attempt = [method, request, grants = options.grants](rpc_client& client,
                                                                  optional_duration left) {
    return client.call(method, request, {.timeout = left, .grants = grants});
  };
  return or_out_of_memory("call", [&] {
    return try_servers<message>(servers, "call", options.timeout, options.idempotent, attempt);
  });
}

}  // namespace
}  // namespace detail

reconnecting_client::reconnecting_client(std::vector<std::string> addresses,
                                         const reconnect_options& options)
    : servers_(detail::make_counted<detail::server_set>(std::move(addresses), options)) {}

task<result<message>> reconnecting_client::call(std::string_view method,
                                                std::span<const std::byte> request,
                                                call_options options) {
  return detail::call_any(servers_.share(), method, request, options);
}

task<result<message>> reconnecting_client::call_with_parts(
    std::string_view method, std::span<const std::span<const std::byte>> request,
    call_options options) {
  return detail::call_any(servers_.share(), method, request, options);
}

task<result<rpc_stream>> reconnecting_client::open_stream(std::string_view method,
                                                          stream_options options) {
  const auto attempt = [method, window = options.window_bytes](rpc_client& client,
                                                               optional_duration left) {
    return client.open_stream(method, {.timeout = left, .window_bytes = window});
  };
  return detail::or_out_of_memory("open a stream", [&] {
    return detail::try_servers<rpc_stream>(servers_.share(), "open a stream to", options.timeout,
                                           false, attempt);
  });
}

}  // namespace adverb
