// Whether and when a session starts a call's handler.

#include <adverb/runtime/internal/rare_state.hpp>

#include <limits>

#include "rpc_session.hpp"

namespace adverb::detail {

const rpc_session::method_entry* rpc_session::find_method(std::string_view name) noexcept {
  const std::size_t hash =
      name.empty() ? 0 : name.size() + static_cast<unsigned char>(name.front());
  const method_entry*& recent = recent_methods_[hash % recent_methods_.size()];
  if (recent == nullptr || recent->first != name) [[unlikely]] {
    const auto found = server_.handlers_.find(name);
    recent = found != server_.handlers_.end() ? &*found : nullptr;
  }
  return recent;
}

reply_backlog::entry& rpc_session::entry_of(served_call& call) {
  if (!call.counted) {
    const auto& [name, method] = *call.method;
    call.counted.emplace(backlog_, backlog_.account_of(name, call.request_bytes), method.replies);
  }
  return *call.counted;
}

bool rpc_session::may_start(const served_call& call) const noexcept {
  return call.method != nullptr && call.header.kind == rpc_kind::call &&
         !call.method->second.is_stream && !draining_ && !over_share_ &&
         !call.overtaken_by_cancel && call.request_bytes <= small_request_bytes &&
         call.method->second.replies.is_negligible() && backlog_.admits_all() &&
         control_.current_phase() == channel_control::phase::open;
}

result<void> rpc_session::check_call(const served_call& call, std::string_view method) {
  const bool is_stream = call.header.kind == rpc_kind::open;
  if (is_stream && !terms_.has(rpc_feature::streams)) {
    control_.fail(violation("the client opened a stream, which it had not asked for"));
    return error{errc::disconnected};
  }
  // The calls that a client sent before it closed the channel in order still run.
  const result<void> status = peer_.status();
  if (!status && status != errc::end_of_stream) return error{errc::disconnected};
  if (draining_) return error{errc::disconnected, "it is stopping"};
  // A client that keeps the channel full would otherwise never hear of the drain.
  if (control_.current_phase() == channel_control::phase::draining) announce_drain();
  if (call.overtaken_by_cancel) return error{errc::cancelled, "start the handler"};
  if (call.method == nullptr) {
    return error{errc::unsupported}.with_cause("there is no method {:?}", method);
  }
  if (call.method->second.is_stream != is_stream) {
    return error{errc::unsupported}
        .with_cause("the method {:?} is {}a stream", method, is_stream ? "not " : "")
        .with_remedy(is_stream ? "use call" : "use open_stream");
  }
  over_share_ = budget_.is_over_share();
  if (over_share_) return report_over_share("start the handler");
  return {};
}

[[gnu::noinline]] task<result<void>> rpc_session::admit(served_call& call,
                                                        std::string_view method) {
  memory_charge request = budget_.take_message_charge();
  const result<void> allowed = check_call(call, method);
  if (!allowed) co_return allowed;
  // Before any wait, since its messages may be next in the channel.
  if (call.header.kind == rpc_kind::open) {
    call.stream.emplace(make_counted<served_stream>(
        peer_, call.header.id, server_.options_.stream_window_bytes, *call.stop));
    co_return {};
  }

  const bool was_ending = is_ending();
  entry_of(call).request = std::move(request);
  const result<void> waited = co_await call.counted->wait_for_likely_room();
  if (!waited) co_return waited.error().with_operation("wait for earlier replies");
  // Room also comes when the connection ends, before this task hears of that.
  if (is_ending() && !was_ending) co_return error{errc::disconnected};
  co_return {};
}

task<result<void>> rpc_session::reserve_reply(served_call& call, std::size_t bytes) {
  constexpr literal operation = "reserve a reply to";
  const activity doing{operation, &peer_.peer_address()};
  co_await describe_as{doing};
  result<void> waited = co_await entry_of(call).wait_for_stated_room(bytes);
  if (waited && is_ending()) waited = error{errc::disconnected};
  if (!waited) co_return waited.error().with_operation(operation).with_peer(peer_.peer_address());
  co_return {};
}

error rpc_session::report_over_share(literal operation) const noexcept {
  note_rare_state("call refused for the budget");
  const error refusal = budget_.exhausted();
  control_.log(refusal.with_operation("answer a call of"));
  return refusal.with_operation(operation);
}

std::optional<time_point> rpc_session::start_deadline(served_call& call) {
  if (call.header.timeout_ns > std::numeric_limits<std::int64_t>::max()) return std::nullopt;
  const time_point deadline = deadline_after(std::chrono::nanoseconds{call.header.timeout_ns});
  call.stop->stop_at(deadline);
  return deadline;
}

}  // namespace adverb::detail
