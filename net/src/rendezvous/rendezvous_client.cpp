#include <adverb/net/rendezvous_client.hpp>
#include <adverb/net/rpc_client.hpp>
#include <adverb/runtime/internal/out_of_memory.hpp>
#include <adverb/runtime/mutex.hpp>
#include <adverb/runtime/scope.hpp>
#include <adverb/runtime/semaphore.hpp>
#include <adverb/runtime/stop.hpp>

#include "channel/channel_state.hpp"
#include "channel/link/progress_shield.hpp"
#include "rendezvous_wire.hpp"
#include "tensor_content.hpp"

namespace adverb {

class detail::rendezvous_link final : public counted {
 public:
  rendezvous_link(rpc_client connected, std::optional<transfer_path> path) noexcept
      : producer(std::move(connected)), forced_path(path) {}
  void on_handle_gone() noexcept override {
    if (transfer_permits.available() < most_open_transfers) producer.channel().abort();
  }

  rpc_client producer;
  std::optional<transfer_path> forced_path;
  semaphore transfer_permits{most_open_transfers};
  /// Keeps the requests in the order of their calls, which decides who gets a key.
  mutex preparing;
  std::uint64_t last_id = 0;
};

namespace {

using detail::reply_form;
using detail::transfer_request;
using detail::wanted_path;

error malformed_reply() {
  return error{errc::protocol_violation}.with_cause("the producer's reply is malformed");
}

/// One `recv_buf`, up to the point where the producer has to hear how it went.
class consumption : detail::pinned {
 public:
  consumption(detail::rendezvous_link& link, registered_slice into) noexcept
      : link_(link),
        memory_(detail::channel_state::of(link.producer.channel()).memory()),
        into_(into),
        hold_(origin_of(into).cell),
        id_(++link.last_id) {}

  task<result<transfer_path>> fetch(std::string_view key) {
    result<mutex::guard> turn = co_await link_.preparing.lock();
    if (!turn) co_return turn.error();
    const result<wanted_path> wanted = co_await prepare_memory();
    turn->unlock();
    if (!wanted) co_return wanted.error();
    const auto header = transfer_request{id_, into_.size(), *wanted}.encode();
    const std::array<std::span<const std::byte>, 2> parts{header, std::as_bytes(std::span{key})};
    const message request = message::copy_of(parts);
    const result<message> reply =
        co_await link_.producer.call(detail::meet_method, request.bytes());
    known_to_producer_ = reply || reply == errc::cancelled || reply == errc::out_of_resources;
    if (!reply) co_return reply.error();

    const bool described =
        reply->size() > 0 && reply->bytes()[0] == static_cast<std::byte>(reply_form::descriptor);
    task<result<void>> moving =
        described ? read(reply->bytes().subspan(1)) : receive_chunks(*reply);
    const result<void> moved = co_await moving;
    if (!moved) co_return moved.error();
    co_return described ? transfer_path::read : transfer_path::response;
  }

  /// The reply confirms that the buffer was still the producer's when it was read.
  task<result<void>> finish(bool complete) {
    if (!known_to_producer_) co_return {};
    channel& connection = link_.producer.channel();
    const auto request = transfer_request{.id = id_, .complete = complete}.encode();
    const bool alone = link_.transfer_permits.available() + 1 == detail::most_open_transfers;
    detail::channel_state& state = detail::channel_state::of(connection);
    const duration grace = std::min<duration>(state.grace_period(), std::chrono::hours{24});
    const std::uint64_t size = into_.size();
    detail::release_progress progress{state.meter(), grace, size};
    const result<message> confirmed = co_await detail::shield_while_moving(
        progress, grace * (alone ? 1 : detail::periods_of_any_traffic),
        link_.producer.call(detail::finish_method, request));
    if (!confirmed) co_return confirmed.error();
    co_return {};
  }

  task<result<void>> deregister() {
    if (registration_) co_await registration_->deregister_async();
    co_return {};
  }

 private:
  task<result<wanted_path>> prepare_memory() {
    const detail::memory_range range = memory_.range_of(into_);
    if (!range.writable) co_return error{errc::local_access}.with_cause("the memory is read-only");
    may_copy_ = range.cpu_accessible || range.size == 0;
    const channel& connection = link_.producer.channel();
    const bool forced = link_.forced_path.has_value();
    const bool on_rdma =
        connection.transport() == transport::rdma || connection.transport() == transport::sim;
    if (forced ? link_.forced_path == transfer_path::response : !on_rdma) {
      if (!may_copy_) co_return detail::needs_read_error();
      co_return wanted_path::response;
    }
    const bool must_read = forced || !may_copy_;
    result<void> ready = memory_.check_reach(range);
    // A live region is not held while the producer is awaited, since its owner may destroy it.
    if (ready && is_plain() && !memory_.share_read_target(into_))
      ready = co_await register_memory();
    if (!ready && (must_read || ready == errc::cancelled)) co_return ready.error();
    if (!ready) co_return wanted_path::response;
    may_read_ = true;
    co_return must_read ? wanted_path::read : wanted_path::read_if_possible;
  }

  [[nodiscard]] bool is_plain() const noexcept {
    return into_.size() > 0 && origin_of(into_).region == nullptr;
  }

  task<result<void>> register_memory() {
    const detail::memory_range range = memory_.range_of(into_);
    auto registering = memory_.run([&] {
      return memory_.register_range(range, access::read_target | access::relaxed_ordering);
    });
    result<region> made = co_await registering;
    if (!made) co_return made.error();
    into_ = registration_.emplace(std::move(*made));
    co_return {};
  }

  task<result<void>> read(std::span<const std::byte> descriptor) {
    const result<remote_slice> source = remote_slice::decode(descriptor);
    if (!source || !may_read_) co_return malformed_reply();
    const std::optional<region> shared =
        is_plain() ? memory_.share_read_target(into_) : std::nullopt;
    if (!shared && is_plain()) {
      const result<void> registered = co_await register_memory();
      if (!registered) co_return registered;
    }
    const std::array whole{transfer{shared ? registered_slice{*shared} : into_, *source}};
    co_return co_await link_.producer.channel().read(whole);
  }

  task<result<void>> receive_chunks(const message& first) {
    next_offset_ = detail::chunk_bytes(link_.producer.channel());
    outcome_ = place(first, 0);
    auto start_lanes = [this](scope& lanes) -> task<void> {
      for (std::uint32_t i = 0; i < detail::chunks_under_way; ++i) lanes.spawn(run_lane());
      co_return;
    };
    if (next_offset_ < into_.size()) co_await with_scope(start_lanes);
    co_return outcome_;
  }

  task<void> run_lane() {
    while (outcome_ && next_offset_ < into_.size()) {
      const std::uint64_t offset = next_offset_;
      next_offset_ += detail::chunk_bytes(link_.producer.channel());
      const auto request = transfer_request{id_, offset}.encode();
      const result<message> reply = co_await link_.producer.call(detail::chunk_method, request);
      if (outcome_) outcome_ = reply ? place(*reply, offset) : reply.error();
    }
  }

  result<void> place(const message& reply, std::uint64_t offset) {
    if (!may_copy_ || reply.size() == 0 ||
        reply.bytes()[0] != static_cast<std::byte>(reply_form::content)) {
      return malformed_reply();
    }
    std::span<std::byte> room = into_.bytes().subspan(
        offset, std::min(into_.size() - offset, detail::chunk_bytes(link_.producer.channel())));
    bool fits = true;
    const result<void> parsed = detail::read_tensor_content(
        reply.bytes().subspan(1), [&](std::span<const std::byte> chunk) {
          fits = fits && chunk.size() <= room.size();
          if (fits) room = {std::copy_n(chunk.begin(), chunk.size(), room.begin()), room.end()};
        });
    return parsed && fits && room.empty() ? result<void>{} : malformed_reply();
  }

  detail::rendezvous_link& link_;
  const detail::connection_memory& memory_;
  registered_slice into_;
  detail::buffer_hold hold_;
  std::uint64_t id_;
  std::optional<region> registration_;
  bool may_copy_ = false;
  bool may_read_ = false;
  bool known_to_producer_ = false;
  std::uint64_t next_offset_ = 0;
  result<void> outcome_;
};

task<result<transfer_path>> consume(detail::counted_ptr<detail::rendezvous_link> link,
                                    std::string key, registered_slice into) {
  const auto with_context = [&](const error& failure) {
    return failure.with_operation("receive").with_peer(
        fmt::format("{:?} from {}", key.substr(0, 100), link->producer.channel().peer_address()));
  };
  const detail::activity doing{"receive a buffer from", &link->producer.channel().peer_address()};
  co_await detail::describe_as{doing};
  consumption own{*link, into};
  result<void> admitted = detail::check_key(key);
  if (admitted) admitted = co_await link->transfer_permits.acquire();
  if (!admitted) co_return with_context(admitted.error());

  auto fetching = detail::or_out_of_memory("", [&] { return own.fetch(key); });
  const result<transfer_path> fetched = co_await fetching;
  auto finishing = detail::or_out_of_memory("", [&] { return own.finish(fetched.has_value()); });
  const result<void> confirmed = co_await finishing;
  // The producer would otherwise wait for ever.
  if (confirmed == errc::cancelled || confirmed == errc::out_of_resources) {
    link->producer.channel().abort();
  }
  link->transfer_permits.release();
  // Without memory to wait in, the registration goes as this returns.
  auto deregistering = detail::or_out_of_memory("", [&] { return own.deregister(); });
  static_cast<void>(co_await deregistering);
  if (!fetched) co_return with_context(fetched.error());
  if (!confirmed) co_return with_context(confirmed.error());
  co_return fetched;
}

task<result<rendezvous_client>> to_consumer(task<result<rpc_client>> connecting,
                                            std::optional<transfer_path> path) {
  result<rpc_client> producer = co_await connecting;
  if (!producer) co_return producer.error();
  co_return rendezvous_client{
      detail::make_counted<detail::rendezvous_link>(std::move(*producer), path)};
}

}  // namespace

task<result<rendezvous_client>> rendezvous_client::connect(std::string_view to,
                                                           const rendezvous_options& options) {
  return detail::or_out_of_memory("connect", [&] {
    return to_consumer(rpc_client::connect(to, options.channel), options.path);
  });
}

task<result<transfer_path>> rendezvous_client::recv_buf(std::string_view key,
                                                        std::span<std::byte> into) {
  return recv_buf(key, detail::unregistered(into));
}

task<result<transfer_path>> rendezvous_client::recv_buf(std::string_view key,
                                                        registered_slice into) {
  return detail::or_out_of_memory("receive a buffer",
                                  [&] { return consume(link_.share(), std::string{key}, into); });
}

channel& rendezvous_client::channel() const noexcept { return link_->producer.channel(); }

}  // namespace adverb
