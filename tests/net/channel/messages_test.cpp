#include <array>

#include "support/channel_pair.hpp"

namespace adverb::test {
namespace {

constexpr std::size_t default_packet_room = 8320 - 8;

CONFORMANCE_CASE("messages around every limit arrive byte for byte, and an empty one is no end") {
  channel_options options = usual_channel_options();
  options.max_message_bytes = mib;
  channel_pair link = co_await connected_channels(options);
  std::vector<std::size_t> sizes{0, 1, mib - 1, mib};
  // Less the headers: the inline limits, one packet, and all the packets that a peer has room for.
  for (const std::size_t edge : {72UL, 88UL, default_packet_room, 13 * default_packet_room}) {
    sizes.insert(sizes.end(), {edge - 1, edge, edge + 1});
  }
  std::vector<std::byte> own(mib);
  for (const std::size_t size : sizes) {
    CAPTURE(size);
    co_await when_all(send_pattern(link.client, size, size),
                      expect_pattern(link.server, size, size));
    auto both = co_await when_all(link.client.receive(own), send_pattern(link.server, size, 3));
    CHECK(must(std::get<0>(both)) == size);
    CHECK(holds(std::span{own}.first(size), 3));
  }
}

CONFORMANCE_CASE("a message past the lower of the two limits is refused before anything is sent") {
  channel_options strict = usual_channel_options();
  strict.max_message_bytes = 1000;
  channel_listener server = co_await listening_for_channels(strict);
  channel_pair link = co_await channels_to(server);
  CHECK(link.client.max_message_bytes() == 1000);
  const std::vector<std::byte> bytes(1001);
  check_mentions(error_of(co_await link.client.send(bytes), errc::too_large), "1001 bytes");
  must_fail(co_await link.server.send(bytes), errc::too_large);
  co_await check_alive(link);
}

CONFORMANCE_CASE("a message as long as the limit arrives whole, and a longer one is refused") {
  const std::vector<std::byte> period = pattern(std::size_t{8191} * 128, 1);
  // Emulation and sanitizers would take minutes over the default limit of 1 GiB.
  const std::size_t limit = memory_is_measurable ? scaled(in_vm() ? 16 : 1024, 4100) * mib : mib;
  channel_options options = usual_channel_options();
  options.max_message_bytes = limit;
  channel_pair link = co_await connected_channels(options);

  std::vector<std::span<const std::byte>> parts(limit / period.size(), period);
  parts.emplace_back(period.data(), limit % period.size());
  auto both = co_await when_all(link.client.send(parts), expect_pattern(link.server, limit, 1));
  must(std::get<0>(both));

  parts.emplace_back(period.data(), 1);
  must_fail(co_await link.client.send(parts), errc::too_large);
  parts.assign(4097, {period.data(), mib - kib});
  parts.resize(8192, period);
  must_fail(co_await link.client.send(parts), errc::too_large);
  co_await check_alive(link);
}

CONFORMANCE_CASE("text and gather lists make one message each") {
  channel_pair link = co_await connected_channels();
  const std::vector<std::byte> whole = pattern(30'000, 5);
  const std::span all{whole};
  const std::array<std::span<const std::byte>, 5> parts{
      all.first(0), all.first(1), all.subspan(1, 20'000), all.first(0), all.subspan(20'001)};
  must(co_await link.client.send("hello"));
  must(co_await link.client.send(parts));
  const message text = must(co_await link.server.receive());
  CHECK(text.text() == "hello");
  co_await expect_pattern(link.server, whole.size(), 5);
}

CONFORMANCE_CASE("a buffer that is too short leaves the message for the next receive") {
  channel_pair link = co_await connected_channels();
  for (const std::size_t size : {100UL, 50'000UL}) {
    co_await send_pattern(link.client, size, 1);
    std::vector<std::byte> too_short(size - 1);
    must_fail(co_await link.server.receive(too_short), errc::length_mismatch);
    co_await expect_pattern(link.server, size, 1);
  }
}

CONFORMANCE_CASE("many coroutines send at once, and their messages arrive whole and in order") {
  channel_pair link = co_await connected_channels();
  const auto size_of = [](std::size_t i) { return i % 50 == 0 ? 40'000 : i % 300; };
  std::vector<task<>> work;
  for (std::size_t i = 0; i < 500; ++i) {
    work.push_back(send_pattern(link.client, size_of(i), i));
    work.push_back(expect_pattern(link.server, size_of(i), i));
  }
  co_await when_all(std::move(work));
}

/// The opcodes that the device is given while this lives, on any queue pair.
class posts_seen : adverb::detail::pinned {
 public:
  explicit posts_seen(const device& on) : table_(on.native_handle()->ops) {
    opcodes.clear();
    real_ = std::exchange(table_.post_send, [](ibv_qp* qp, ibv_send_wr* first, ibv_send_wr** bad) {
      for (const ibv_send_wr* each = first; each != nullptr; each = each->next) {
        opcodes.push_back(each->opcode);
      }
      return real_(qp, first, bad);
    });
  }
  ~posts_seen() { table_.post_send = real_; }

  static inline std::vector<ibv_wr_opcode> opcodes;

 private:
  static inline decltype(ibv_context_ops::post_send) real_ = nullptr;
  ibv_context_ops& table_;
};

CONFORMANCE_CASE("small messages of one turn share a packet") {
  channel_pair link = co_await connected_channels();
  co_await check_alive(link);
  const posts_seen tap{link.client.device()};
  for (std::size_t i = 0; i < 20; ++i) co_await send_pattern(link.client, 64, i);
  for (std::size_t i = 0; i < 20; ++i) co_await expect_pattern(link.server, 64, i);
  CHECK(posts_seen::opcodes.size() <= 2);
}

CONFORMANCE_CASE("a large message between registered buffers moves by READ, else in packets") {
  const without_features with_offers{"lane"};
  channel_pair link = co_await connected_channels();
  const std::size_t size = (4 * mib) + 5;
  const region from = must(link.client.domain().allocate(size, access::remote_read));
  const region into = must(link.server.domain().allocate(size, access::read_target));
  const region unfit = must(link.server.domain().allocate(mib));
  fill(from.bytes(), 1);
  co_await check_alive(link);
  {
    const posts_seen tap{link.server.device()};
    auto [sent, got] = co_await when_all(link.client.send(from), link.server.receive(into));
    must(sent);
    CHECK(must(got) == size);
    CHECK(holds(into.bytes(), 1));
    CHECK(std::ranges::count(posts_seen::opcodes, IBV_WR_RDMA_READ) > 0);
    CHECK(link.client.counters().bytes_sent < kib);
  }
  auto on_the_heap =
      co_await when_all(link.client.send(from.slice(0, mib)), expect_pattern(link.server, mib, 1));
  must(std::get<0>(on_the_heap));
  auto [sent, got] =
      co_await when_all(link.client.send(from.slice(0, mib)), link.server.receive(unfit));
  must(sent);
  CHECK(must(got) == mib);
  CHECK(holds(unfit.bytes(), 1));
}

CONFORMANCE_CASE(
    "the end that accepts may send a large registered message before it hears anything") {
  channel_listener door = co_await listening_for_channels();
  auto accept_and_send = [&]() -> task<> {
    channel client = must(co_await door.accept());
    const region from = must(client.domain().allocate(mib, access::remote_read));
    fill(from.bytes(), 1);
    must(co_await client.send(from));
  };
  auto connect_and_receive = [&]() -> task<> {
    channel server = must(co_await channel::connect(door.local_address(), usual_channel_options()));
    co_await expect_pattern(server, mib, 1);
  };
  co_await when_all(accept_and_send(), connect_and_receive());
}

CONFORMANCE_CASE("one-sided operations share the connection") {
  channel_pair link = co_await connected_channels();
  const region near = must(link.client.domain().allocate(2 * kib, access::read_target));
  const region far = must(link.server.domain().allocate(2 * kib, any_access));
  const remote_slice window = must(link.server.describe(far));
  fill(near.slice(0, kib).bytes(), 1);

  must(co_await link.client.write(near.slice(0, kib), window.slice(0, kib)));
  co_await check_alive(link);
  CHECK(holds(far.slice(0, kib).bytes(), 1));
  must(co_await link.client.read(near.slice(kib, kib), window.slice(0, kib)));
  CHECK(holds(near.slice(kib, kib).bytes(), 1));
  must(co_await link.client.flush(window));

  const remote_slice word = window.slice(kib, 8);
  const result<std::uint64_t> added = co_await link.client.fetch_add(word, 5);
  const result<std::uint64_t> swapped = co_await link.client.compare_swap(word, 5, 9);
  if (link.client.device().capabilities().atomics) {
    CHECK(must(added) == 0);
    CHECK(must(swapped) == 5);
  } else {
    must_fail(added, errc::unsupported);
  }
  co_await check_alive(link);
}

CONFORMANCE_CASE("a round trip allocates nothing in steady state") {
  if (!frames_are_pooled) co_return skip("AddressSanitizer turns the frame pool off");
  channel_pair link = co_await connected_channels();
  std::size_t before = 0;
  bool all_well = true;
  for (int round = 0; round < 200; ++round) {
    if (round == 100) before = heap_allocations();
    const result<void> sent = co_await link.client.send("ping");
    const result<message> ping = co_await link.server.receive();
    const result<void> answered = co_await link.server.send(ping->bytes());
    const result<message> pong = co_await link.client.receive();
    all_well = all_well && sent && answered && pong->text() == "ping";
  }
  const std::size_t allocations = heap_allocations() - before;
  CHECK(all_well);
  CHECK(allocations == 0);
}

TASK_TEST_CASE("options outside their range are refused") {
  for (const channel_options& options :
       {channel_options{.buffer_bytes = (32 * kib) - 1}, channel_options{.buffer_bytes = 257 * mib},
        channel_options{.liveness_limit = 1ms}, channel_options{.retry_for = -1s},
        channel_options{.connection = {.send_depth = 0}}}) {
    must_fail(co_await channel::listen("tcp://127.0.0.1:0", options), errc::invalid_argument);
    must_fail(co_await channel::connect("tcp://127.0.0.1:1", options), errc::invalid_argument);
  }
}

}  // namespace
}  // namespace adverb::test
