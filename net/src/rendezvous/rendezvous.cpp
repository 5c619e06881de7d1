#include <adverb/net/rendezvous.hpp>
#include <adverb/runtime/detail/stop_boundary.hpp>
#include <adverb/runtime/internal/out_of_memory.hpp>
#include <adverb/runtime/internal/rare_state.hpp>
#include <adverb/runtime/stop.hpp>

#include "channel/channel_state.hpp"
#include "channel/grant/grant_state.hpp"
#include "rendezvous_table.hpp"
#include "rendezvous_wire.hpp"
#include "tensor_content.hpp"

namespace adverb {

rendezvous::rendezvous() : table_(detail::make_counted<detail::rendezvous_table>()) {}

task<result<void>> rendezvous::provide(std::string_view key, std::span<const std::byte> buffer) {
  return provide_slice(
      key, detail::unregistered({const_cast<std::byte*>(buffer.data()), buffer.size()}));
}

task<result<void>> rendezvous::provide_slice(std::string_view key, registered_slice buffer) {
  return detail::or_out_of_memory("provide", [&] {
    return detail::rendezvous_table::provide(table_.share(), std::string{key}, buffer,
                                             detail::buffer_hold{origin_of(buffer).cell});
  });
}

void rendezvous::abort(std::string_view reason) { table_->abort(reason); }

task<void> rendezvous::operator()(channel consumer) {
  return detail::rendezvous_table::serve(table_.share(), std::move(consumer));
}

namespace detail {
namespace {

error gave_up(std::string_view side) noexcept {
  return error{errc::aborted}.with_cause("the {} gave up", side);
}

/// The form of a reply, and the tag and the length of its content.
constexpr std::size_t longest_chunk_prefix = 12;

message reply_with(reply_form form, std::span<const std::byte> first,
                   std::span<const std::byte> second = {}) {
  const auto kind = static_cast<std::byte>(form);
  const std::array<std::span<const std::byte>, 3> parts{std::span{&kind, 1}, first, second};
  return message::copy_of(parts);
}

message chunk_of(std::span<const std::byte> rest, const channel& consumer) {
  const auto chunk = rest.first(std::min<std::uint64_t>(rest.size(), chunk_bytes(consumer)));
  return reply_with(reply_form::content, tensor_content_prefix(chunk.size()), chunk);
}

}  // namespace

/// The transfers of one connection, which fail when it goes.
class rendezvous_table::consumer_state {
 public:
  consumer_state() = default;
  consumer_state(consumer_state&&) = delete;
  ~consumer_state() {
    for (const auto& each : transfers) {
      note_rare_state("consumer gone mid-transfer");
      table->end(*each.second, error{errc::disconnected}.with_cause("the consumer is gone"));
    }
  }

  rendezvous_table* table = nullptr;
  std::map<std::uint64_t, counted_ptr<handover>> transfers;
};

rendezvous_table::rendezvous_table() : methods_({.max_calls = rendezvous_calls}) {
  methods_.handle(std::string{meet_method}, std::bind_front(&rendezvous_table::meet, this));
  methods_.handle(std::string{chunk_method}, std::bind_front(&rendezvous_table::send_chunk, this));
  methods_.handle(std::string{finish_method}, std::bind_front(&rendezvous_table::finish, this));
}

task<void> rendezvous_table::serve(counted_ptr<rendezvous_table> self, channel consumer) {
  expects(self->home_ == &reactor::current(), "a rendezvous is served on the reactor that made it");
  co_await self->methods_(std::move(consumer));
}

task<result<void>> rendezvous_table::provide(counted_ptr<rendezvous_table> self, std::string key,
                                             registered_slice buffer, buffer_hold /*hold*/) {
  const auto with_context = [&key](const error& failure) {
    return failure.with_operation("provide").with_peer(fmt::format("{:?}", key.substr(0, 100)));
  };
  const activity doing{"provide", &key};
  co_await describe_as{doing};
  const bool stopped = co_await stop_requested();
  if (stopped) co_return with_context(errc::cancelled);
  const result<counted_ptr<handover>> found = self->find_or_add(key);
  if (!found) co_return with_context(found.error());
  handover& own = **found;
  if (own.buffer)
    co_return with_context(error{errc::already_exists}.with_cause("it is being provided"));
  own.buffer = buffer;
  self->match_if_ready(own);

  const result<void> waited = co_await own.ended.wait();
  if (own.is_exposing) {
    self->end(own, gave_up("producer"));
    promise_base* const waiter = co_await this_promise{};
    const stop_boundary unstoppable{*waiter, duration::max()};
    static_cast<void>(co_await own.exposing_over.wait());
  }
  // Until this returns the consumer may still finish, and that beats the stop request.
  if (own.exposed) static_cast<void>(co_await own.exposed->revoke());
  self->end(own, gave_up("producer"));
  if (!waited && *own.outcome) note_rare_state("stopped provide succeeded");
  if (*own.outcome) co_return {};
  co_return with_context(waited ? own.outcome->error() : waited.error());
}

task<result<message>> rendezvous_table::meet(rpc_context& call, message request) {
  const result<transfer_request> asked = transfer_request::decode(request.bytes());
  if (!asked) co_return asked.error();
  // Any number of consumers may wait here, which needs no room.
  const result<void> admitted = co_await call.reserve_reply(0);
  if (!admitted) co_return admitted.error();
  auto& consumer = call.state<consumer_state>();
  if (consumer.transfers.contains(asked->id)) co_return error{errc::protocol_violation};
  const result<counted_ptr<handover>> found =
      find_or_add(request.text().substr(transfer_request::wire_size));
  if (!found) co_return found.error();
  handover& own = **found;
  if (own.wanted_bytes)
    co_return error{errc::already_exists}.with_cause("another consumer has the key");
  request = {};
  consumer.table = this;
  consumer.transfers.emplace(asked->id, *found);
  own.wanted_bytes = asked->bytes;
  match_if_ready(own);

  result<void> waited = co_await own.matched.wait();
  if (!waited) {
    note_rare_state("consumer gave up unmatched");
    end(own, gave_up("consumer"));
  }
  if (!own.outcome) co_await choose_path(own, call.channel(), asked->wanted);
  if (!own.outcome && own.exposed) {
    co_return reply_with(reply_form::descriptor, own.exposed->remote().encode());
  }
  if (!own.outcome) {
    const std::size_t bytes =
        std::min<std::uint64_t>(own.buffer->size(), chunk_bytes(call.channel()));
    waited = co_await call.reserve_reply(bytes + longest_chunk_prefix);
    if (!waited) end(own, gave_up("consumer"));
  }
  if (!own.outcome) co_return chunk_of(own.buffer->bytes(), call.channel());
  // A `finish` may have taken it out, and the consumer may have used its number again.
  const auto entry = consumer.transfers.find(asked->id);
  if (entry != consumer.transfers.end() && entry->second == *found) consumer.transfers.erase(entry);
  if (!waited) co_return waited.error();
  co_return *own.outcome ? gave_up("consumer") : own.outcome->error();
}

task<void> rendezvous_table::choose_path(handover& own, channel& consumer, wanted_path wanted) {
  channel_state& state = channel_state::of(consumer);
  own.may_copy = own.buffer->size() == 0 || state.memory().range_of(*own.buffer).cpu_accessible;
  if (wanted == wanted_path::response) {
    if (!own.may_copy) end(own, needs_read_error());
    co_return;
  }
  const lent_memory lent{*own.buffer};
  own.is_exposing = true;
  result<grant> exposed = co_await make_grant(state.grants(), lent, grant_user::rendezvous);
  own.is_exposing = false;
  own.exposing_over.set();
  if (exposed) {
    own.exposed = std::move(*exposed);
    // The consumer will never have the key.
    if (own.outcome) own.exposed->mark_released();
    co_return;
  }
  note_rare_state("provided buffer not exposed");
  if (exposed == errc::cancelled) co_return end(own, gave_up("consumer"));
  if (wanted == wanted_path::read || !own.may_copy) end(own, exposed.error());
}

task<result<message>> rendezvous_table::send_chunk(rpc_context& call, message request) {
  const result<transfer_request> asked = transfer_request::decode(request.bytes());
  const auto& transfers = call.state<consumer_state>().transfers;
  const auto found = asked ? transfers.find(asked->id) : transfers.end();
  if (found == transfers.end()) co_return error{errc::protocol_violation};
  const counted_ptr<handover> own = found->second;
  const result<void> reserved =
      co_await call.reserve_reply(chunk_bytes(call.channel()) + longest_chunk_prefix);
  if (!reserved) co_return reserved.error();
  if (own->outcome) co_return *own->outcome ? gave_up("consumer") : own->outcome->error();
  if (!own->buffer || asked->bytes >= own->buffer->size()) co_return error{errc::out_of_range};
  if (!own->may_copy) co_return needs_read_error();
  co_return chunk_of(own->buffer->bytes().subspan(asked->bytes), call.channel());
}

task<result<message>> rendezvous_table::finish(rpc_context& call, message request) {
  const result<transfer_request> asked = transfer_request::decode(request.bytes());
  if (!asked) co_return asked.error();
  const auto taken = call.state<consumer_state>().transfers.extract(asked->id);
  if (!taken) co_return error{errc::invalid_state}.with_cause("there is no such transfer");
  handover& own = *taken.mapped();
  if (own.exposed) own.exposed->mark_released();
  end(own, asked->complete && own.buffer ? result<void>{} : gave_up("consumer"));
  if (!*own.outcome) co_return own.outcome->error();
  co_return message{};
}

result<counted_ptr<handover>> rendezvous_table::find_or_add(std::string_view key) {
  if (aborted_) return *aborted_;
  if (const result<void> fits = check_key(key); !fits) return fits.error();
  if (const auto found = open_.find(key); found != open_.end()) return found->second;
  auto added = make_counted<handover>();
  added->key = key;
  open_.emplace(added->key, added);
  return added;
}

void rendezvous_table::match_if_ready(handover& both) {
  if (!both.buffer || !both.wanted_bytes) return;
  both.matched.set();
  if (both.buffer->size() == *both.wanted_bytes) return;
  note_rare_state("rendezvous sizes differ");
  end(both, error{errc::length_mismatch}.with_cause(
                "the producer has {} bytes, and the consumer wants {}", both.buffer->size(),
                *both.wanted_bytes));
}

void rendezvous_table::end(handover& one, const result<void>& outcome) noexcept {
  if (one.outcome) return;
  one.outcome = outcome;
  one.matched.set();
  one.ended.set();
  open_.erase(open_.find(one.key));
}

void rendezvous_table::abort(std::string_view reason) {
  if (!aborted_) aborted_ = error{errc::aborted}.with_cause(reason);
  while (!open_.empty()) end(*open_.begin()->second, *aborted_);
}

}  // namespace detail
}  // namespace adverb
