#include "kv/valkey_stream.hpp"

#include <algorithm>
#include <chrono>

namespace kv {
namespace {

using adverb::errc;
using adverb::error;
using adverb::registered_slice;
using adverb::result;
using adverb::task;
using message_kind = valkey_message::opcode;

constexpr std::uint32_t outgoing_buffers = 4;
constexpr std::uint64_t outgoing_buffer_bytes = std::uint64_t{32} << 10U;
/// A connection detects a dead host only when it sends, so an idle one sends keepalives.
constexpr std::chrono::seconds keepalive_interval{3};
constexpr std::chrono::seconds flush_limit{10};

std::uint64_t own_memory_bytes(const adverb::queue_pair& connection) noexcept {
  return (outgoing_buffers * outgoing_buffer_bytes) +
         ((connection.limits().receive_depth + 2) * valkey_message::wire_size);
}

}  // namespace

result<void> valkey_stream::check_device(const adverb::device& on) {
  if (on.capabilities().immediate_data) return {};
  return error{errc::unsupported, "speak Valkey's RDMA protocol on"}
      .with_peer(std::string{on.name()})
      .with_cause("it needs WRITE with immediate data, which this device lacks")
      .with_remedy("use an address of an InfiniBand or RoCE device");
}

adverb::queue_pair_options valkey_stream::options(const adverb::device* on) {
  // The protocol's flow control counts bytes, not messages, and a peer may rely on 1024 posted
  // receives. Fewer are enough on a device with RNR retry.
  const bool can_wait = on != nullptr && on->capabilities().receiver_not_ready_retry;
  return {.send_depth = outgoing_buffers + 2,
          .receive_depth = can_wait ? 64U : 1024U,
          .max_elements = 1,
          .outgoing_reads = 1,
          .incoming_reads = 1};
}

task<result<void>> valkey_stream::run(adverb::queue_pair unconnected, role side,
                                      valkey_traffic& traffic, const user& use) {
  ADVERB_CO_TRY(check_device(unconnected.device()));
  // The window is a separate region, because its rkey gives the peer access to the whole region.
  const adverb::protection_domain& domain = unconnected.domain();
  ADVERB_CO_TRY(adverb::region window,
                co_await domain.allocate_async(window_bytes, adverb::access::remote_write));
  ADVERB_CO_TRY(adverb::region own_memory,
                co_await domain.allocate_async(own_memory_bytes(unconnected)));

  valkey_stream stream{unconnected, side, traffic, window, own_memory};
  const result<void> outcome = co_await stream.serve(use);
  unconnected.abort();
  co_await window.deregister_async();
  co_await own_memory.deregister_async();
  co_return outcome;
}

valkey_stream::valkey_stream(adverb::queue_pair& connection, role side, valkey_traffic& traffic,
                             registered_slice window, registered_slice own_memory)
    : connection_(connection), side_(side), traffic_(traffic), window_(window) {
  std::uint64_t used = 0;
  const auto take = [&](std::uint64_t size) {
    return own_memory.slice(std::exchange(used, used + size), size);
  };
  while (outgoing_.size() < outgoing_buffers) {
    const registered_slice memory = take(outgoing_buffer_bytes);
    outgoing_.push_back({memory, connection.prepare_write(memory, {})});
  }
  announcement_ = take(valkey_message::wire_size);
  feature_reply_ = take(valkey_message::wire_size);
  while (incoming_.size() < connection.limits().receive_depth) {
    const registered_slice memory = take(valkey_message::wire_size);
    incoming_.push_back({memory, connection.prepare_recv(memory)});
  }
}

task<result<void>> valkey_stream::serve(const user& use) {
  for (incoming_message& each : incoming_) {
    ADVERB_CO_TRY(each.receive.post());
  }
  ADVERB_CO_TRY(co_await connection_.establish());

  const auto use_and_flush = [&](adverb::scope& helpers) -> task<result<void>> {
    helpers.spawn(receive_until_the_end());
    helpers.spawn(announce_and_keep_alive());
    result<void> outcome = co_await use(*this);
    if (outcome && !ending_) outcome = co_await adverb::with_timeout(flush_limit, flush());
    helpers.request_stop();
    co_return ending_ ? *ending_ : outcome;
  };
  co_return co_await adverb::with_scope(use_and_flush);
}

// Receiving

task<result<std::size_t>> valkey_stream::read_some(std::span<std::byte> into) {
  while (consumed_ == filled_) {
    if (ending_) co_return *ending_;
    has_input_.reset();
    ADVERB_CO_TRY(co_await has_input_.wait());
  }
  const auto count =
      static_cast<std::uint32_t>(std::min<std::size_t>(into.size(), filled_ - consumed_));
  std::ranges::copy(window_.bytes().subspan(consumed_, count), into.begin());
  consumed_ += count;
  traffic_.has_unread_input.store(consumed_ < filled_, std::memory_order_relaxed);
  if (consumed_ == window_bytes) window_is_free_.set();
  co_return count;
}

task<void> valkey_stream::receive_until_the_end() {
  result<void> going;
  for (std::size_t next = 0; going; next = (next + 1) % incoming_.size()) {
    incoming_message& oldest = incoming_[next];
    const result<adverb::work_completion> came = co_await oldest.receive.completion();
    if (came == errc::cancelled) co_return;
    if (!came) {
      going = came.error();
    } else if (came->opcode() == adverb::opcode::recv_of_write) {
      // Plain WRITEs may have come first. The immediate data is the total length, which the
      // completion's byte length is not.
      going = take_data(came->immediate().value_or(0));
    } else {
      going = co_await take_message(oldest.memory.bytes().first(came->byte_length()));
    }
    // If the connection has ended, a receive that was posted earlier reports that first.
    if (going) static_cast<void>(oldest.receive.post());
  }
  ending_ = going.error().with_operation("receive from").with_peer(connection_.peer_address());
  connection_.abort();
  traffic_.has_ended = true;
  has_input_.set();
  has_room_.set();
}

result<void> valkey_stream::take_data(std::uint32_t length) {
  if (length > window_bytes - filled_) {
    return error{errc::protocol_violation}.with_cause(
        "it wrote {} bytes, but the receive window had room for {}", length,
        window_bytes - filled_);
  }
  if (length == 0) return {};
  filled_ += length;
  traffic_.last_received.store(adverb::now(), std::memory_order_relaxed);
  traffic_.has_unread_input.store(true, std::memory_order_relaxed);
  has_input_.set();
  return {};
}

task<result<void>> valkey_stream::take_message(std::span<const std::byte> wire) {
  ADVERB_CO_TRY(const valkey_message message, valkey_message::decode(wire));
  if (message.kind == message_kind::register_memory) {
    peer_room_ = message.window;
    has_room_.set();
  } else if (message.kind == message_kind::get_server_feature && side_ == role::server) {
    co_return co_await send(message, feature_reply_);
  }
  co_return {};
}

// Sending

/// Throws if the window has no rkey, so that the scope cancels its other tasks.
task<void> valkey_stream::announce_and_keep_alive() {
  const valkey_message announcement{.kind = message_kind::register_memory,
                                    .window = connection_.describe(window_).value()};
  for (result<void> going; going;) {
    filled_ = consumed_ = 0;
    window_is_free_.reset();
    going = co_await send(announcement, announcement_);
    while (going && !window_is_free_.is_set()) {
      going = co_await adverb::with_timeout(keepalive_interval, window_is_free_.wait());
      if (going == errc::timed_out) going = co_await send({message_kind::keepalive}, announcement_);
    }
  }
}

task<result<void>> valkey_stream::send(valkey_message message, registered_slice buffer) {
  message.encode(buffer.bytes().first<valkey_message::wire_size>());
  ADVERB_CO_TRY(co_await connection_.send(buffer));
  co_return {};
}

task<result<void>> valkey_stream::write_all(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    if (outgoing_[current_outgoing_].write.in_flight()) {
      current_outgoing_ = (current_outgoing_ + 1) % outgoing_buffers;
    }
    auto& [memory, write] = outgoing_[current_outgoing_];
    if (write.in_flight() || peer_room_.size() == 0) {
      ADVERB_CO_TRY(co_await wait_for_room());
    }
    // The peer announces its window again only once it is full to the last byte.
    const auto count = static_cast<std::uint32_t>(
        std::min<std::uint64_t>({bytes.size(), memory.size(), peer_room_.size()}));
    std::ranges::copy(bytes.first(count), memory.bytes().begin());
    write[0].sge(0).set(memory.slice(0, count));
    write[0].rdma().set(peer_room_);
    write[0].set_immediate(count);
    ADVERB_CO_TRY(write.post());
    peer_room_ = peer_room_.slice(count, peer_room_.size() - count);
    bytes = bytes.subspan(count);
    traffic_.last_sent.store(adverb::now(), std::memory_order_relaxed);
  }
  co_return {};
}

/// Waits until the current outgoing buffer is free and the peer's window has space.
task<result<void>> valkey_stream::wait_for_room() {
  traffic_.is_waiting_to_send = true;
  result<void> going;
  if (adverb::send_request& write = outgoing_[current_outgoing_].write; write.in_flight()) {
    const result<adverb::work_completion> written = co_await write.completion();
    if (!written) going = written.error();
  }
  while (going && peer_room_.size() == 0 && !ending_) {
    has_room_.reset();
    going = co_await has_room_.wait();
  }
  traffic_.is_waiting_to_send = false;
  co_return ending_ ? *ending_ : going;
}

task<result<void>> valkey_stream::flush() {
  for (outgoing_buffer& each : outgoing_) {
    if (!each.write.in_flight()) continue;
    ADVERB_CO_TRY(co_await each.write.completion());
  }
  co_return {};
}

}  // namespace kv
